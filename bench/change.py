"""Times a cluster's growth from three nodes to four and back, and what clients feel of it."""

import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from report import machine, markdown
from servers import Cassandra, Gyre, Server
from workloads import KEYSPACE, begin, finish, generate

ROWS = 3_000_000
RATE = 5_000
REST_SECONDS = 10
CONNECTING_SECONDS = 0.3


@dataclass
class Changes:
    seconds: dict[str, list[float]] = field(default_factory=dict)
    loaded_seconds: list[float] = field(default_factory=list)
    rest_p99_us: int = 0
    loaded_p99_us: list[int] = field(default_factory=list)

    def table(self) -> str:
        lines = [[f"{name.title()}, idle", *(f"{took:.1f} s" for took in both)] for name, both in self.seconds.items()]
        if self.loaded_seconds:
            lines.append([f"Gyre, under {RATE:,} requests a second", *(f"{s:.1f} s" for s in self.loaded_seconds)])
            rest = f"Their p99, which is {self.rest_p99_us / 1000:.2f} ms at rest"
            lines.append([rest, *(f"{p99 / 1000:.2f} ms" for p99 in self.loaded_p99_us)])
        return f"{markdown(['', '3 to 4 nodes', '4 to 3 nodes'], lines)}\n\n{ROWS:,} rows at RF 3; {machine()}."


def timed(step: Callable[[], object]) -> float:
    began = time.monotonic()
    step()
    return time.monotonic() - began


def under_load(binary: Path, server: Server, step: Callable[[], object]) -> tuple[float, int]:
    """How long `step` takes, and the p99 of a steady load for just that time."""
    load = begin(binary, server, "mixed", "--direct", keyspace=KEYSPACE, rows=ROWS, rate=RATE, seconds=3600)
    try:
        time.sleep(CONNECTING_SECONDS)
        took = timed(step)
    finally:
        load.send_signal(signal.SIGINT)
    return took, finish(load).p99_us


def measure(binary: Path, scratch: Path, only: str | None) -> Changes:
    figures = Changes()
    for server in (Gyre(binary, scratch / "gyre", 3), Cassandra(scratch / "cassandra", 3)):
        if only not in (None, server.name):
            continue
        print(f"loading {server.name}", file=sys.stderr)
        with server.running():
            generate(binary, server, "insert", keyspace=KEYSPACE, rows=ROWS)
            server.settle(KEYSPACE)
            server.fill_page_cache()
            figures.seconds[server.name] = [timed(server.grow), timed(server.shrink)]
            if isinstance(server, Gyre):
                server.settle(KEYSPACE)
                server.fill_page_cache()
                _, figures.rest_p99_us = under_load(binary, server, lambda: time.sleep(REST_SECONDS))
                for step in (server.grow, server.shrink):
                    server.fill_page_cache()
                    took, p99 = under_load(binary, server, step)
                    figures.loaded_seconds.append(took)
                    figures.loaded_p99_us.append(p99)
                    server.settle(KEYSPACE)
                # It raises if a row went missing.
                generate(binary, server, "read", keyspace=KEYSPACE, rows=ROWS, seconds=3, consistency="ONE")
    return figures
