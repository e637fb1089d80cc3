"""Runs the five workloads against a cluster, and charges each the CPU time that the servers spent.

A workload that writes is also charged the flush and the compactions that follow it.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from servers import Server

KEYSPACE = "gyre_bench"
WARM_UP_KEYSPACE = "gyre_warm_up"
# In this order each finds the rows that it needs.
WORKLOADS = ["insert", "read", "mixed", "append", "latest"]
LOADS = {"insert", "append", "collect"}
READS = {"read", "latest", "sift", "inspect"}
WARM_UP_ROUNDS = 6


@dataclass(frozen=True)
class Measurement:
    server: str
    nodes: int
    workload: str
    ops: int
    ops_per_second: float
    cpu_us_per_op: float
    p99_us: int
    remark: str = ""


@dataclass(frozen=True)
class Run:
    ops: int
    ops_per_second: float
    p99_us: int
    errors: int
    wrong: int


def begin(binary: Path, server: Server, workload: str, *flags: str, **options: object) -> subprocess.Popen[bytes]:
    options = {"host": server.addresses[0], **options}
    valued = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [str(binary), "bench", workload, "--json", *flags, *valued]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def finish(generator: subprocess.Popen[bytes], allow_errors: bool = False, allow_wrong: bool = False) -> Run:
    """Raises if any request failed or any answer was wrong, unless that is allowed."""
    report, _ = generator.communicate()
    if report:
        figures = json.loads(report)
        run = Run(
            figures["ops"], figures["ops_per_second"], figures["latency_us"]["p99"], figures["errors"], figures["wrong"]
        )
        if (allow_errors or not run.errors) and (allow_wrong or not run.wrong):
            return run
    raise subprocess.CalledProcessError(generator.returncode, generator.args)


def generate(binary: Path, server: Server, workload: str, *flags: str, **options: object) -> Run:
    """One run of `gyre bench`."""
    return finish(begin(binary, server, workload, *flags, **options))


def warm_up(binary: Path, server: Server, workload: str, rows: int, seconds: float) -> None:
    """Gives the JIT compiler a light load until two rounds running fail to get cheaper, or time is up."""
    # Loads go to other tables, so that the measured ones start empty.
    keyspace = WARM_UP_KEYSPACE if workload in LOADS else KEYSPACE
    costs: list[float] = []
    for _ in range(WARM_UP_ROUNDS):
        before = server.cpu_seconds()
        run = generate(
            binary, server, workload, keyspace=keyspace, rows=rows, in_flight=2, seconds=seconds / WARM_UP_ROUNDS
        )
        costs.append((server.cpu_seconds() - before) / run.ops * 1e6)
        if len(costs) > 2 and min(costs[-2:]) > 0.97 * min(costs[:-2]):
            break
    print(f"  warming up for {workload}: {', '.join(f'{cost:.0f}' for cost in costs)} µs", file=sys.stderr)
    if workload not in READS:
        server.settle(keyspace)


def run_all(binary: Path, server: Server, rows: int, seconds: float, warm_up_seconds: float) -> Iterator[Measurement]:
    nodes = len(server.addresses)
    print(f"{server.name} on {nodes} node(s)", file=sys.stderr)
    for workload in WORKLOADS:
        if server.needs_warm_up and warm_up_seconds > 0:
            server.fill_page_cache()
            warm_up(binary, server, workload, rows, warm_up_seconds * nodes)
        if workload not in LOADS:
            server.fill_page_cache()
        limit = {} if workload in LOADS else {"seconds": seconds}
        before = server.cpu_seconds()
        run = generate(binary, server, workload, keyspace=KEYSPACE, rows=rows, **limit)
        if workload not in READS:
            server.settle(KEYSPACE)
        cost = (server.cpu_seconds() - before) / run.ops * 1e6
        print(f"  {workload}: {cost:.1f} µs of CPU each, {run.ops_per_second:,.0f} a second", file=sys.stderr)
        yield Measurement(server.name, nodes, workload, run.ops, run.ops_per_second, cost, run.p99_us)
