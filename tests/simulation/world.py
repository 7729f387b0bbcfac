"""Processes, time and faults, all drawn from one seed.

Each process is a greenlet that runs production code. It gives way only when it sleeps or calls the
broker, and that is also where it can crash, freeze, or be told that a call failed.
"""

import heapq
import itertools
import random
from collections import Counter
from contextlib import suppress

from greenlet import getcurrent, greenlet

from stream_logreg.errors import UnavailableError
from tests.simulation.memory import MemoryKafka

# What no fault can touch, because it does not reach the broker.
LOCAL_CALLS = {"position", "pause", "close", "pace", "is_throttled"}
# Faults go where they matter, and rare calls get their share. Any other has 0.1.
FAULT_WEIGHTS = {"fence": 2, "send": 1, "commit": 1, "trim": 5}


class Killed(BaseException):
    pass


class World:
    """Also the clock of every process."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        random.seed(seed)  # the service's own jitter
        self.now_s = 0.0
        self.fault_rate = 0.0
        self.faults = Counter()
        self._queue = []
        self._order = itertools.count()
        self._scheduler = getcurrent()
        self.kafka = MemoryKafka(
            self,
            later=lambda action: self.after(self.random.choice([0, 0.002, 0.002, 0.3]), action),
            poll_size=lambda: self.random.choice([1, 5, 50, 50]),
        )

    def monotonic_s(self):
        return self.now_s

    def wall_ms(self):
        return 1_700_000_000_000 + int(self.now_s * 1000)

    def sleep(self, seconds):
        # Time must move, or a loop that waits for a deadline would never reach it.
        self.after(max(seconds, 1e-4), getcurrent().switch)
        self._scheduler.switch()

    def after(self, seconds, action):
        heapq.heappush(self._queue, (self.now_s + seconds, next(self._order), action))

    def spawn(self, work):
        process = greenlet(work, parent=self._scheduler)
        self.after(0, process.switch)
        return process

    def run(self, limit_s=600):
        while self._queue:
            self.now_s, _, action = heapq.heappop(self._queue)
            assert self.now_s < limit_s, "no progress"
            action()

    def connect(self):
        return Faulty(self, self.kafka.connect())

    def disturb(self, call, moment):
        rate = self.fault_rate * FAULT_WEIGHTS.get(call, 0.1)
        if self.random.random() >= rate:
            return
        fault = self.random.choice(["crash", "error", "freeze"])
        self.faults[fault, moment, call] += 1
        if fault == "crash":
            raise Killed
        if fault == "error":
            raise UnavailableError("a simulated failure")
        self.sleep(self.random.uniform(0.5, 4))


class Faulty:
    """Stands between a process and a cluster, a reader or a transactor."""

    def __init__(self, world, target):
        self._world = world
        self._target = target

    def __getattr__(self, name):
        world, method = self._world, getattr(self._target, name)
        if name in LOCAL_CALLS:
            return method

        def call(*arguments):
            world.sleep(world.random.uniform(0.001, 0.01))
            world.disturb(name, "before")
            if name == "commit" and world.random.random() < world.fault_rate:
                world.faults["delay", "during", name] += 1
                world.after(world.random.uniform(0, 1), lambda: attempt(method, arguments))
                raise UnavailableError("timed out, with the commit still on its way")
            result = method(*arguments)
            world.disturb(name, "after")
            return Faulty(world, result) if name in ("reader", "fence") else result

        return call


def attempt(method, arguments):
    with suppress(UnavailableError):
        method(*arguments)
