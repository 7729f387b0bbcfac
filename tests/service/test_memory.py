import gc
import platform
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from stream_logreg.service import memory
from tests.harness import wait_for

on_glibc = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="others need no asking")


@on_glibc
def test_what_is_freed_in_the_middle_of_the_heap_goes_back_to_the_system(monkeypatch):
    monkeypatch.setattr(memory, "TRIM_EVERY_S", 0.01)
    process, blocks = psutil.Process(), [b"x" * (100_000 + size) for size in range(1000)]
    blocks = blocks[::10]  # these keep the heap from shrinking by itself
    held = process.memory_info().rss
    with memory.returning_free_memory():
        wait_for(lambda: process.memory_info().rss < held - 60e6, "the memory to go back")


def free_large_blocks_in_a_thread():
    memory.TRIM_EVERY_S, process = 0.01, psutil.Process()
    before = process.memory_info().rss
    with memory.returning_free_memory(), ThreadPoolExecutor(1) as thread:
        # Once the first is freed, glibc takes blocks of its size from a heap.
        list(thread.map(lambda size: len(b"x" * size), [20_000_000] * 3))
        wait_for(lambda: process.memory_info().rss < before + 5e6, "the memory to go back")


@on_glibc
def test_what_another_thread_freed_goes_back_to_the_system():
    """In a new process, since this one's threads already have their heaps."""
    program = "from tests.service import test_memory as t; t.free_large_blocks_in_a_thread()"
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)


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
