"""Measures what sharding does for a hot key and a long series, and how soon a hot key is named."""

import sys
import time
from dataclasses import dataclass
from pathlib import Path

from report import machine, markdown
from servers import Gyre, wait_until
from workloads import begin, finish, generate

NODES = 6
WRITES = 400_000
SHARDINGS = {
    "none": None,
    "salt, 16 shards": "{'by': 'salt', 'shards': 16}",
    "salt, 64 shards": "{'by': 'salt', 'shards': 64}",
}
# A point of a series takes a millisecond, so each window has a thousand.
WINDOWS = {"plain": None, "time": "{'by': 'time', 'window': '1s'}"}
SIZES = [10, 1000]
TURNS = 5


@dataclass
class Skew:
    # For each sharding: the busiest node's bytes and CPU time over the mean, and the CPU time of a write in µs.
    peaks: dict[str, tuple[float, float, float]]
    seconds_to_name: float
    # The CPU time of a read in µs, by sharding and by thousands of rows.
    latest: dict[str, dict[int, float]]

    def table(self) -> str:
        peaks = [[name, f"{data:.2f}×", f"{cpu:.2f}×", f"{cost:.1f}"] for name, (data, cpu, cost) in self.peaks.items()]
        latest = [[name, *(f"{cost:.1f}" for cost in costs.values())] for name, costs in self.latest.items()]
        return "\n\n".join(
            [
                markdown(["90% of writes on one key", "Most bytes", "Most CPU", "µs a write"], peaks),
                f"A key with 1% of the requests was named after {self.seconds_to_name:.1f} s.",
                markdown(["Latest 50, µs", "10 windows", "1,000 windows"], latest),
                machine(),
            ]
        )


def peak(figures: list[float]) -> float:
    return max(figures) * len(figures) / sum(figures)


def hot_writes(binary: Path, server: Gyre, keyspace: str, sharding: str | None) -> tuple[float, float, float]:
    def state() -> list[list[float]]:
        nodes = server.call(server.addresses[0], "cluster")["nodes"]
        return [[node["bytes"] for node in nodes], server.cpu_seconds_of_each()]

    before = state()
    options = {"sharding": sharding} if sharding else {}
    generate(binary, server, "append", keyspace=keyspace, rows=WRITES, hot=0.9, **options)
    server.settle(keyspace)
    data, cpu = ([b - a for a, b in zip(*pair, strict=True)] for pair in zip(before, state(), strict=True))
    print(f"  {keyspace}: {data} bytes, {[round(seconds, 2) for seconds in cpu]} s", file=sys.stderr)
    return peak(data), peak(cpu), sum(cpu) / WRITES * 1e6


def time_to_name(binary: Path, server: Gyre) -> float:
    """The key turns hot after the sketches have filled with even load."""
    generate(binary, server, "insert", rows=100_000)
    generate(binary, server, "mixed", rows=100_000, seconds=10)

    def is_named() -> bool:
        time.sleep(0.1)
        found = server.call(server.addresses[0], "hot")["partitions"]
        return any((hot["table"], hot["key"]) == ("items", "0") and hot["share"] > 0 for hot in found)

    if is_named():
        raise OSError("a key was named under even load")
    began, load = time.monotonic(), begin(binary, server, "mixed", rows=100_000, seconds=12, hot=0.01)
    wait_until(lambda: is_named() or load.poll() is not None, "the key to be named")
    seconds = time.monotonic() - began
    finish(load)
    return seconds


def latest(binary: Path, server: Gyre, name: str) -> dict[int, float]:
    """The two sizes take turns, and each counts with its cheapest, since this looks for a small difference."""

    def options(windows: int) -> dict[str, object]:
        sharding = {"sharding": WINDOWS[name]} if WINDOWS[name] else {}
        return {"keyspace": f"{name}{windows}", "rows": 1000 * windows, "series": 1, **sharding}

    def cost(windows: int) -> float:
        before = server.cpu_seconds()
        run = generate(binary, server, "latest", **options(windows), limit=50, seconds=1)
        return (server.cpu_seconds() - before) / run.ops * 1e6

    for windows in SIZES:
        generate(binary, server, "append", **options(windows))
    server.admin("compact")
    server.fill_page_cache()
    turns = [[cost(windows) for windows in SIZES] for _ in range(TURNS)]
    return dict(zip(SIZES, map(min, *turns), strict=True))


def measure(binary: Path, scratch: Path) -> Skew:
    six = Gyre(binary, scratch / "six", NODES)
    with six.running():
        seconds = time_to_name(binary, six)
        six.settle("gyre_bench")
        peaks = {name: hot_writes(binary, six, f"hot{n}", option) for n, (name, option) in enumerate(SHARDINGS.items())}
    one = Gyre(binary, scratch / "one", 1)
    with one.running():
        costs = {name: latest(binary, one, name) for name in WINDOWS}
    return Skew(peaks, seconds, costs)
