"""Times the repair of three replicas, one of which lacks a thousandth of the rows."""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from change import timed
from report import load_saved, machine, markdown
from servers import Cassandra, Gyre, Server
from workloads import KEYSPACE, begin, finish, generate

ROWS = 4_800_000  # of 208 bytes
CASSANDRA_SETTINGS = {
    "hinted_handoff_enabled": False,
    # With these a node reads its own copy first, so that a read at ONE shows what it holds.
    "endpoint_snitch": "RackInferringSnitch",
    "dynamic_snitch": False,
}


@dataclass
class Repairs:
    rows: int
    machine: str = field(default_factory=machine)
    servers: dict[str, dict[str, float]] = field(default_factory=dict)

    def table(self) -> str:
        header = ["", "Table files on each", "Rows missing", "Time", "Server CPU"]
        lines = [
            [
                name.title(),
                f"{one['bytes'] / 1e9:.2f} GB",
                f"{one['missing']:,}",
                f"{one['seconds']:.1f} s",
                f"{one['cpu_seconds']:.1f} s",
            ]
            for name, one in self.servers.items()
        ]
        summary = f"{self.rows:,} rows at RF 3; {self.machine}."
        if len(self.servers) == 2:
            summary += f" Cassandra takes {self.servers['cassandra']['seconds'] / self.servers['gyre']['seconds']:.1f}× as long."
        return f"{markdown(header, lines)}\n\n{summary}"


def load(binary: Path, server: Server, rows: int) -> None:
    """Writes the rows to one node, and lets the other two copy its files as they join."""
    generate(binary, server, "insert", keyspace=KEYSPACE, rows=rows, rf=3, consistency="ONE")
    server.settle(KEYSPACE)
    server.grow()
    server.grow()
    if isinstance(server, Cassandra):
        cql = f"ALTER TABLE {KEYSPACE}.items WITH speculative_retry = 'NONE'"
        subprocess.run([binary, "shell", "--host", server.addresses[0], "-e", cql], check=True)


def measure_one(binary: Path, server: Server, rows: int) -> dict[str, float]:
    differing = max(rows // 1000, 1)
    # Their keys follow the others', but their tokens are spread over the whole ring.
    extra = {"keyspace": KEYSPACE, "first": rows, "rows": rows + differing}

    def missing() -> int:
        check = begin(binary, server, "verify", "--direct", host=server.addresses[-1], consistency="ONE", **extra)
        return finish(check, allow_wrong=True).wrong

    with server.last_node_away():
        generate(binary, server, "insert", "--direct", **extra)
        server.settle(KEYSPACE)
        server.fill_page_cache()

    print(f"  the last node should now lack {differing:,} rows, so expect as many wrong answers", file=sys.stderr)
    before, cpu = missing(), server.cpu_seconds()
    # A read that is slow may be answered by another replica.
    if before < 0.9 * differing:
        raise OSError(f"only {before} of {differing} rows were missing before the repair")
    seconds = timed(lambda: server.repair(KEYSPACE))
    cpu = server.cpu_seconds() - cpu
    if isinstance(server, Gyre) and server.rows_sent < before:
        raise OSError(f"the repair sent {server.rows_sent} rows, so something else brought the rest of {before}")
    if after := missing():
        raise OSError(f"{after} rows are still missing after the repair")
    size = sum(path.stat().st_size for path in server.table_files()) / len(server.addresses)
    return {"bytes": size, "missing": before, "seconds": seconds, "cpu_seconds": cpu}


def measure(binary: Path, scratch: Path, rows: int, only: str | None, beside: Path | None, saved: Path) -> Repairs:
    figures = Repairs(**load_saved(beside, rows)) if beside else Repairs(rows)
    for server in (Gyre(binary, scratch / "gyre", 1), Cassandra(scratch / "cassandra", 1, CASSANDRA_SETTINGS)):
        if only in (None, server.name):
            print(f"loading {server.name}", file=sys.stderr)
            with server.running():
                load(binary, server, rows)
                figures.servers[server.name] = measure_one(binary, server, rows)
            saved.write_text(json.dumps(vars(figures), indent=1) + "\n")  # A failure later on loses nothing.
    return figures
