"""Runs the workloads that go beyond prepared statements on scalars."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers import Server
from workloads import KEYSPACE, Measurement, generate, warm_up

ROWS = 5_000_000
# Scans of all rows take Cassandra longer than it usually allows.
CASSANDRA_SETTINGS: dict[str, object] = {
    "range_request_timeout": "300s",
    "read_request_timeout": "300s",
    "request_timeout": "300s",
    "native_transport_timeout": "300s",
}
SCANS = 2


@dataclass(frozen=True)
class Step:
    workload: str
    # Its table has this fraction of the rows.
    share: float = 1
    is_load: bool = False
    is_measured: bool = True
    writes: bool = False
    is_scan: bool = False


# In this order each finds the rows that it needs.
STEPS = [
    Step("insert", is_load=True, is_measured=False, writes=True),
    Step("total", is_scan=True),
    Step("filter", is_scan=True),
    Step("literal", writes=True),
    Step("append", 0.1, is_load=True, is_measured=False, writes=True),
    Step("sift", 0.1),
    Step("collect", 0.04, is_load=True, writes=True),
    Step("inspect", 0.04),
    Step("amend", 0.04, writes=True),
    Step("grow", writes=True),
    Step("burst", writes=True),
    Step("batch", writes=True),
]


def run_all(binary: Path, server: Server, rows: int, seconds: float, warm_up_seconds: float) -> Iterator[Measurement]:
    nodes = len(server.addresses)
    print(f"{server.name} on {nodes} node(s)", file=sys.stderr)
    for step in STEPS:
        options: dict[str, object] = {"keyspace": KEYSPACE, "rows": max(1, int(rows * step.share))}
        if server.needs_warm_up and warm_up_seconds > 0 and step.is_measured:
            if step.is_scan:
                generate(binary, server, step.workload, **options, ops=1)
            else:
                warm_up(binary, server, step.workload, max(1, int(rows * step.share)), warm_up_seconds * nodes)
        if step.is_scan:
            options |= {"ops": SCANS, "in_flight": 1}
        elif not step.is_load:
            options["seconds"] = seconds
        server.fill_page_cache()
        before = server.cpu_seconds()
        run = generate(binary, server, step.workload, **options)
        if step.writes:
            server.settle(KEYSPACE)
        cost = (server.cpu_seconds() - before) / run.ops * 1e6
        print(f"  {step.workload}: {cost:.1f} µs of CPU each, {run.ops_per_second:,.1f} a second", file=sys.stderr)
        if step.is_measured:
            yield Measurement(server.name, nodes, step.workload, run.ops, run.ops_per_second, cost, run.p99_us)
