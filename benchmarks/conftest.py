"""The `race` fixture, and the table of its results that ends a run."""

import time
import timeit
import tracemalloc
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest

PAUSE = 0.25  # each BLAS pool spins for 0.1 s after its last call
BUDGET = 2.0  # seconds of repeats for each contender; the best time counts
MAX_ROUNDS = 200
ROWS = pytest.StashKey[list]()


def _first_run(function):
    """Run once after a pause; return the result, the time, and how many repeats fit the budget."""
    time.sleep(PAUSE)
    start = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - start
    return result, seconds, min(int(BUDGET / seconds), MAX_ROUNDS)


class Race:
    """One row of the table: our time against the fastest peer's, in the same run.

    Call `describe` and `ours`, then `peer` or `record` for each peer, and set `accuracy`.
    """

    def __init__(self, benchmark):
        self.benchmark = benchmark
        self.peers, self.skipped, self.accuracy = {}, [], ""

    def describe(self, work, case, target):
        """`target` is the wanted ratio of the peer's time to ours: 0.8 is 1.25 times a floor."""
        self.work, self.case, self.target = work, case, target

    def ours(self, function):
        result, _, rounds = _first_run(function)
        self.benchmark.pedantic(function, rounds=max(rounds, 1))
        self.seconds = self.benchmark.stats["min"]
        return result

    def peer(self, name, function):
        """Time a peer in this process. Returns its result, or None if it is not installed."""
        with self.optional(name), warnings.catch_warnings(action="ignore"):
            result, seconds, rounds = _first_run(function)
            self.record(name, min([seconds, *timeit.repeat(function, number=1, repeat=rounds)]))
            return result

    def record(self, name, seconds):
        """Enter the time of a peer that timed itself."""
        self.peers[name] = seconds

    @contextmanager
    def optional(self, name):
        """Report the peer as skipped if the block raises ImportError."""
        try:
            time.sleep(PAUSE)
            yield
        except ImportError:
            self.skipped.append(name)

    def peak_memory(self, function):
        """The most that the function has allocated at once, in bytes."""
        tracemalloc.start()
        function()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    def cells(self):
        ranked = sorted(self.peers.items(), key=lambda peer: peer[1])
        peers = [f"{name} {_duration(seconds)}" for name, seconds in ranked]
        ratio, target = "", f"{self.target:g}×"
        if ranked:
            ratio = ranked[0][1] / self.seconds
            target += " met" if ratio >= self.target else " **missed**"
            ratio = f"**{ratio:.3g}×**" if ratio < 999 else f"**{ratio:.0f}×**"
        others = ", ".join(peers[1:] + [f"{name} skipped" for name in self.skipped])
        ours, fastest = _duration(self.seconds), "".join(peers[:1])
        return [self.work, self.case, ours, fastest, ratio, target, self.accuracy, others]


def _duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


@pytest.fixture
def race(benchmark, request):
    row = Race(benchmark)
    yield row
    if hasattr(row, "seconds"):
        benchmark.extra_info.update(peers=row.peers, accuracy=row.accuracy)
        request.config.stash.setdefault(ROWS, []).append(row.cells())


def pytest_addoption(parser):
    parser.addoption("--table", type=Path, help="also write the table to this Markdown file")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    head = ["work", "case", "steadfit", "fastest peer", "ratio", "target", "accuracy", "others"]
    rows = [head, ["---"] * len(head), *config.stash.get(ROWS, [])]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    terminalreporter.section("steadfit against its peers")
    terminalreporter.write(table)
    if config.getoption("table"):
        config.getoption("table").write_text(table, encoding="utf-8")
