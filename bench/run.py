#!/usr/bin/env python3
"""Measure Gyre beside Cassandra on this machine. Needs Linux, whose /proc tells what a process costs.

    bench/run.py                                     both servers, on one node and on three
    bench/run.py --only gyre --beside saved.json     Gyre again, beside Cassandra's saved figures
    bench/run.py agree                               both servers: conditional writes, counters, logged batches
    bench/run.py language                            both servers: plain text, collections, batches, filters, count(*)
    bench/run.py repair                              both servers repair 1 GB in which 0.1% of the rows differ
    bench/run.py footprint                           Gyre's start-up time and memory
    bench/run.py change                              both servers, from three nodes to four and back
    bench/run.py skew                                a hot key on six Gyre nodes, and a series in windows of time
    bench/run.py doors                               Gyre through the shell and through HTTP
    bench/run.py http                                the CPU time of a point read, over HTTP and natively
    bench/run.py crowd                               fifty Gyre nodes form a ring

Tables go to standard output and progress to standard error. Run nothing else meanwhile.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import agree
import change
import crowd
import doors
import footprint
import language
import point_reads
import repair
import report
import skew
import workloads
from servers import Cassandra, Gyre, Server

PROJECT = Path(__file__).resolve().parent.parent
ROWS = {"compare": 2_000_000, "agree": agree.ROWS, "language": language.ROWS, "repair": repair.ROWS}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    commands = ["compare", "agree", "language", "repair", "footprint", "change", "skew", "crowd", "doors", "http"]
    add("command", nargs="?", choices=commands, default="compare")
    add("--binary", type=Path, help="the gyre to run, also as load generator (default: build a release)")
    add("--dir", type=Path, default=PROJECT / "target", help="where servers keep data while they run; not a tmpfs")
    add("--json", type=Path, help="where to save the figures (default: target/COMMAND.json)")
    add("--only", choices=["gyre", "cassandra"], help="run just this server")
    add("--nodes", type=int, nargs="+", help="cluster sizes (default: 1 3, and 1 for language)")
    add(
        "--rows",
        type=int,
        help=f"rows in each table (default: {', '.join(f'{n} for {name}' for name, n in ROWS.items())})",
    )
    add("--seconds", type=float, default=10, help="length of each workload but the loads (default: 10)")
    add("--warm-up", type=float, default=12, help="most seconds a node for each of Cassandra's warm-ups (default: 12)")
    add("--beside", type=Path, help="saved figures, which fill in for what this run leaves out")
    args = parser.parse_args()
    args.rows = args.rows or ROWS.get(args.command)
    return args


def build() -> Path:
    subprocess.run(["cargo", "build", "--release", "--package", "gyre"], cwd=PROJECT, check=True)
    return PROJECT / "target/release/gyre"


def compare(args: argparse.Namespace, binary: Path, scratch: Path, saved: Path) -> str:
    results = report.load(args.beside, args.rows) if args.beside else report.Results(args.rows)
    run_all, settings, sizes = {
        "compare": (workloads.run_all, {}, [1, 3]),
        "agree": (agree.run_all, agree.CASSANDRA_SETTINGS, [agree.NODES]),
        "language": (language.run_all, language.CASSANDRA_SETTINGS, [1]),
    }[args.command]
    for nodes in sizes if args.command == "agree" else args.nodes or sizes:
        servers: list[Server] = [
            Gyre(binary, scratch / "gyre", nodes),
            Cassandra(scratch / "cassandra", nodes, settings),
        ]
        for server in servers:
            if args.only in (None, server.name):
                with server.running():
                    for measurement in run_all(binary, server, args.rows, args.seconds, args.warm_up):
                        results.add(measurement)
                        results.save(saved)  # A failure later on loses nothing.
    return results.table()


def main() -> None:
    args = arguments()
    # Leaving by an exception stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    binary = args.binary.resolve() if args.binary else build()
    saved = args.json or PROJECT / f"target/{args.command}.json"
    for folder in (args.dir, saved.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=args.dir.resolve()) as scratch:
        if args.command in ("compare", "agree", "language"):
            print(compare(args, binary, Path(scratch), saved))
        elif args.command == "repair":
            print(repair.measure(binary, Path(scratch), args.rows, args.only, args.beside, saved).table())
        else:
            measure: dict[str, Callable[[], Any]] = {
                "footprint": lambda: footprint.measure(binary, Path(scratch)),
                "change": lambda: change.measure(binary, Path(scratch), args.only),
                "skew": lambda: skew.measure(binary, Path(scratch)),
                "doors": lambda: doors.measure(binary, Path(scratch)),
                "http": lambda: point_reads.measure(binary, Path(scratch), args.seconds),
                "crowd": lambda: crowd.measure(binary, Path(scratch)),
            }
            figures = measure[args.command]()
            saved.write_text(json.dumps(vars(figures), indent=1) + "\n")
            print(figures.table())
    print(f"saved in {saved}", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
