#!/usr/bin/env python3
"""Time COPY FROM and COPY TO: Gyre's shell with Gyre, and cqlsh with Cassandra, each on one node.

Client and server share the machine. A time is that of the whole command, and both run with their default options,
but for cqlsh's limit of 100,000 rows a second, which is lifted. Cassandra is warmed up first, on a table of its own.
Needs `pip install cqlsh==6.2.2`, and what bench/cassandra needs. Run nothing else meanwhile.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from report import machine, markdown
from run import PROJECT, build
from servers import Cassandra, Gyre, Server

COLUMNS = "id bigint PRIMARY KEY, at timestamp, name text, price double, quantity int"
NAMES = "id, at, name, price, quantity"
REPLICATION = "{'class': 'NetworkTopologyStrategy', 'datacenter1': 1}"


def write_rows(path: Path, rows: int) -> None:
    """Each under a key of its own, which is the case that batching helps least."""
    dice = random.Random(rows)
    with path.open("w") as file:
        for row in range(rows):
            at = time.strftime("%Y-%m-%d %H:%M:%S+0000", time.gmtime(1_700_000_000 + row))
            file.write(f"{row},{at},{dice.randbytes(12).hex()},{dice.randrange(100_000) / 100},{row % 1000}\n")


def check_export(path: Path, rows: int) -> None:
    with path.open() as file:
        ids = sorted(int(line.partition(",")[0]) for line in file)
    if ids != list(range(rows)):
        sys.exit(f"{path} has {len(ids)} rows, which are not the {rows} that were loaded")


def measure(server: Server, shell: list[str], options: str, source: Path, rows: int, warm_up: int) -> list[float]:
    """Rows a second, in and out. The export proves that both moved every row."""

    def run(script: str) -> float:
        began = time.monotonic()
        # cqlsh keeps files in the home directory.
        environment = os.environ | {"HOME": str(source.parent)}
        subprocess.run(
            [*shell, "-e", script], check=True, stdout=subprocess.DEVNULL, cwd=source.parent, env=environment
        )
        return time.monotonic() - began

    def both_ways(table: str, count: int, pause: Callable[[], None]) -> list[float]:
        exported = source.with_name("exported.csv")
        run(f"CREATE TABLE copying.{table} ({COLUMNS})")
        seconds = [run(f"COPY copying.{table} ({NAMES}) FROM '{source}' WITH MAXROWS = {count}{options}")]
        pause()
        seconds.append(run(f"COPY copying.{table} ({NAMES}) TO '{exported}'"))
        check_export(exported, count)
        exported.unlink()
        print(f"{server.name}, {table}: {count:,} rows in {seconds[0]:.1f} s, out {seconds[1]:.1f} s", file=sys.stderr)
        return [count / took for took in seconds]

    with server.running():
        run(f"CREATE KEYSPACE copying WITH replication = {REPLICATION}")
        if server.needs_warm_up and warm_up:
            both_ways("warm_up", min(warm_up, rows), lambda: None)
        return both_ways("timed", rows, lambda: server.settle("copying"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--binary", type=Path, help="the gyre to run (default: build a release)")
    add("--cqlsh", default=os.path.join(sysconfig.get_path("scripts"), "cqlsh"), help="(default: beside this Python)")
    add("--dir", type=Path, default=PROJECT / "target", help="where servers keep data while they run; not a tmpfs")
    add("--only", choices=["gyre", "cassandra"], help="run just this server")
    add("--rows", type=int, default=2_000_000, help="(default: 2000000)")
    add("--warm-up", type=int, default=500_000, help="rows that Cassandra first copies in and out (default: 500000)")
    args = parser.parse_args()
    # Leaving by an exception stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    args.dir.mkdir(parents=True, exist_ok=True)

    rates: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.dir.resolve()) as name:
        scratch = Path(name)
        source = scratch / "rows.csv"
        write_rows(source, args.rows)
        if args.only != "cassandra":
            gyre = Gyre(args.binary.resolve() if args.binary else build(), scratch / "gyre", 1)
            shell = [gyre.binary, "shell", gyre.addresses[0]]
            rates["Gyre"] = measure(gyre, shell, "", source, args.rows, args.warm_up)
        if args.only != "gyre":
            peer = Cassandra(scratch / "cassandra", 1)
            shell = [args.cqlsh, peer.addresses[0], "--request-timeout=120"]
            rates["cqlsh"] = measure(peer, shell, " AND INGESTRATE = 100000000", source, args.rows, args.warm_up)

    header = ["", *(f"{name} rows/s" for name in rates), *(["Ratio"] if len(rates) == 2 else [])]
    lines = []
    for index, direction in enumerate(["`COPY FROM`", "`COPY TO`"]):
        both = [pair[index] for pair in rates.values()]
        ratio = [f"{both[0] / both[1]:.1f}×"] if len(both) == 2 else []
        lines.append([direction, *(f"{rate:,.0f}" for rate in both), *ratio])
    print(f"{markdown(header, lines)}\n\n{args.rows:,} rows of five columns; one node; {machine()}.")


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
