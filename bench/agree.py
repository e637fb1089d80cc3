"""Runs the workloads that need agreement on three nodes: batches, counters and conditional writes."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers import Server
from workloads import KEYSPACE, Measurement, begin, finish, warm_up

NODES = 3
ROWS = 100_000
# Conditional writes come last, when the code that all share has been compiled for longest.
WORKLOADS = ["batch", "count", "contend", "claim"]
CASSANDRA_SETTINGS: dict[str, object] = {
    # Keeps no Paxos state by time to live, which is what its authors advise with Paxos v2.
    "paxos_state_purging": "repaired",
    # These requests wait on other nodes, so its usual pool would leave the cores idle.
    "native_transport_max_threads": 128,
}
TRIAL_SECONDS = 1.5


@dataclass(frozen=True)
class Load:
    in_flight: int
    direct: bool = False

    def __str__(self) -> str:
        return f"{self.in_flight} in flight, to {'one node' if self.direct else 'each node in turn'}"


USUAL = Load(256)
# On one key, more requests help a server that queues them and hurt one whose proposals duel.
# The lightest come last, so that no backlog runs into the measurement that follows.
HOT_KEY_LOADS = [USUAL, Load(256, True), Load(32), Load(32, True), Load(4), Load(4, True), Load(1, True)]


def charge(binary: Path, server: Server, workload: str, rows: int, load: Load, seconds: float) -> Measurement:
    """Only requests that succeed count, and they bear the cost of the others."""
    before = server.cpu_seconds()
    flags = ["--direct"] if load.direct else []
    options = {"keyspace": KEYSPACE, "rows": rows, "in_flight": load.in_flight, "seconds": seconds}
    run = finish(begin(binary, server, workload, *flags, **options), allow_errors=True)
    # One row leaves nothing to flush, and asking would weigh on a server that did few requests.
    if workload != "contend":
        server.settle(KEYSPACE)
    done = run.ops - run.errors
    cost = (server.cpu_seconds() - before) / max(done, 1) * 1e6
    rate = run.ops_per_second * done / run.ops
    remark = f"{load}; {run.errors:,} of {run.ops:,} failed"
    print(f"  {workload}: {cost:.1f} µs of CPU each, {rate:,.0f} a second; {remark}", file=sys.stderr)
    return Measurement(server.name, NODES, workload, done, rate, cost, run.p99_us, remark)


def cheapest_load(binary: Path, server: Server, rows: int, seconds: float) -> Load:
    """Each server meets the hot key at the load that suits it best."""
    return min(HOT_KEY_LOADS, key=lambda load: charge(binary, server, "contend", rows, load, seconds).cpu_us_per_op)


def run_all(binary: Path, server: Server, rows: int, seconds: float, warm_up_seconds: float) -> Iterator[Measurement]:
    print(f"{server.name} on {NODES} nodes", file=sys.stderr)
    for workload in WORKLOADS:
        if server.needs_warm_up and warm_up_seconds > 0:
            # The hot key runs the same code as other conditional writes, which get through more of it.
            warm_up(binary, server, "claim" if workload == "contend" else workload, rows, warm_up_seconds * NODES)
        load = cheapest_load(binary, server, rows, min(seconds, TRIAL_SECONDS)) if workload == "contend" else USUAL
        yield charge(binary, server, workload, rows, load, seconds)
