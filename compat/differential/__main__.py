"""Sends the same random CQL to Gyre and to Cassandra, and compares what they answer."""

import argparse
import contextlib
import gc
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .compare import compare
from .generate import generate
from .shrink import golden, report, shrink
from .targets import Cassandra, start_gyre

LENGTH = 4000
# So many scripts run side by side, and share the restarts of the three nodes.
ABREAST = 20


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("differential", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first script; the others count up from it")
    parser.add_argument("--scripts", type=int, default=20, help=f"how many, of {LENGTH} statements each")
    parser.add_argument("--nodes", type=int, nargs="*", choices=[1, 3], default=[1, 3], help="the clusters of Gyre")
    parser.add_argument("--cassandra", default="127.0.5.1:9042", metavar="HOST:PORT")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "target/differential")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="shrink the first N differences")
    return parser.parse_args()


def main() -> int:
    options = arguments()
    # Millions of small tuples and no cycles: collecting would take a third of the time.
    gc.disable()
    cassandra = Cassandra(options.cassandra, options.out / "answers")
    counts = {size: Counter[str]() for size in options.nodes}
    to_shrink, seeds = options.shrink, range(options.seed, options.seed + options.scripts)
    with contextlib.ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        clusters = {size: stack.enter_context(start_gyre(home / str(size), size)) for size in options.nodes}
        for start in range(0, len(seeds), ABREAST):
            scripts = [generate(seed, LENGTH) for seed in seeds[start : start + ABREAST]]
            expected = cassandra.run(scripts)
            for size, gyre in clusters.items():
                for script, theirs, ours in zip(scripts, expected, gyre.run(scripts)):
                    for difference in compare(script, theirs, ours, counts[size]):
                        name = f"{script.keyspace}_{difference.position}_on_{size}"
                        report(name, difference, ("Cassandra", "Gyre"))
                        if to_shrink > 0:
                            to_shrink -= 1
                            short = golden(*shrink(script, difference, Cassandra(options.cassandra), gyre))
                            (options.out / name).write_text(short)
                            print(f"shrunk to {options.out / name}")
            gc.collect()
            print(f"{start + len(scripts)} of {len(seeds)} scripts", file=sys.stderr)
    for size, gyre in clusters.items():
        print(f"\nOn {size} of Gyre's nodes:")
        for what, count in sorted(counts[size].items()):
            print(f"{count:>10,} {what}")
        if size > 1:
            print(f"{gyre.tables_diverged:>10,} of {gyre.tables_probed:,} tables differed on a node that came back")
    return any(count["unexplained differences"] for count in counts.values())


if __name__ == "__main__":
    sys.exit(main())
