import gc
import platform
import weakref

import psutil
import pytest

from stream_logreg.service import memory
from tests.harness import wait_for


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators need no asking")
def test_what_is_freed_in_the_middle_of_the_heap_goes_back_to_the_system(monkeypatch):
    monkeypatch.setattr(memory, "TRIM_EVERY_S", 0.01)
    process, blocks = psutil.Process(), [b"x" * (100_000 + size) for size in range(1000)]
    blocks = blocks[::10]  # these keep the heap from shrinking by itself
    held = process.memory_info().rss
    with memory.returning_free_memory():
        wait_for(lambda: process.memory_info().rss < held - 60e6, "the memory to go back")


def test_a_cycle_is_collected_though_too_few_objects_were_made_to_start_the_collector(monkeypatch):
    class Fetch:
        pass

    monkeypatch.setattr(memory, "TRIM_EVERY_S", 0.01)
    gc.disable()
    try:
        fetch = Fetch()
        fetch.itself, gone = fetch, weakref.ref(fetch)
        del fetch
        assert gone() is not None
        with memory.returning_free_memory():
            wait_for(lambda: gone() is None, "the cycle to be collected")
    finally:
        gc.enable()


def test_full_collections_are_rare_even_with_no_third_threshold(monkeypatch):
    generations = []
    monkeypatch.setattr(memory, "TRIM_EVERY_S", 0.001)
    monkeypatch.setattr(gc, "get_threshold", lambda: (2000, 10, 0))  # as in early Python 3.14
    monkeypatch.setattr(gc, "collect", generations.append)
    with memory.returning_free_memory():
        wait_for(lambda: len(generations) >= 200, "many collections")
    assert 1 <= generations[:200].count(2) <= 2
