"""Processes that run trials. One that hangs or dies costs only the script that it was at."""

import multiprocessing
import time
from multiprocessing.connection import wait

from tests.fuzz.trial import Outcome, trial


def _serve(connection, options):
    while (seed := connection.recv()) is not None:
        connection.send(trial(seed, options))


class Runner:
    def __init__(self, options):
        # A process that has loaded an OpenCL driver must not be forked.
        context = multiprocessing.get_context("spawn")
        self.connection, other = context.Pipe()
        self.process = context.Process(target=_serve, args=(other, options), daemon=True)
        self.process.start()
        other.close()

    def start(self, seed):
        self.seed, self.started = seed, time.monotonic()
        self.connection.send(seed)

    def outcome(self, limit):
        """What became of its script; None if it is still at work, and within `limit` seconds."""
        if self.connection.poll():
            try:
                return self.connection.recv()
            except (EOFError, ConnectionError):
                bug = "the process died"
        elif time.monotonic() - self.started > limit:
            bug = f"more than {limit:g} s"
        else:
            return None
        self.stop()
        return Outcome(self.seed, bug=bug, report=f"# seed {self.seed}: {bug}")

    def stop(self):
        self.process.kill()
        self.process.join()


def outcomes(seeds, options, jobs, seconds, limit):
    """The trials as they end, for `seconds` in all and `limit` seconds each."""
    deadline, waiting = time.monotonic() + seconds, list(reversed(seeds))
    idle, busy = [], []
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            while waiting and len(busy) < jobs:
                busy.append(idle.pop() if idle else Runner(options))
                busy[-1].start(waiting.pop())
            wait([runner.connection for runner in busy], timeout=1)
            for runner in list(busy):
                if outcome := runner.outcome(limit):
                    busy.remove(runner)
                    idle += [runner] * runner.process.is_alive()
                    yield outcome
    finally:
        for runner in (*idle, *busy):
            runner.stop()
