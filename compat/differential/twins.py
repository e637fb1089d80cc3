"""Runs the same script on sharded tables and on plain twins, and compares what they answer."""

import argparse
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

from .client import Answer
from .compare import Difference, agree, timeless
from .datatypes import Type
from .generate import generate
from .schema import Column, Regime, Schema, Table
from .script import Script, Statement, Step
from .shrink import report
from .targets import Target, start_gyre

LENGTH, ABREAST = 2000, 10
INVALID = 0x2200
OPTION = re.compile(r" (?:WITH|AND) sharding = \{.*\}$")
# What docs/data-modelling.md says that a sharded table refuses, by the words of the refusal.
REFUSED = re.compile(r"rows come in order of key|changes several shards|spans several shards")
FIXED = re.compile(r"\bp\d+ (?:=|IN) ")
CUT_SHORT = re.compile(r"(?<!PARTITION) LIMIT ")
TOTAL = re.compile(r"\b(count|min|max|sum|avg)\(")
ORDERLESS = re.compile(r"(system\.)?(count|min|max)\b")
SPLITS = {"int": "-1,1,3,1000", "bigint": "0,2", "text": "a,ab,b,é", "date": "1970-01-02,2024-02-29"}


class ShardedSchema(Schema):
    def other_column(self, regime: Regime, may_be_static: bool) -> Column:
        return super().other_column(regime, may_be_static=False)

    def table(self, name: str, regime: Regime) -> Table:
        table = super().table(name, regime)
        table.sharding = shard(self.rng, table)
        return table if table.sharding else self.table(name, regime)


def shard(rng: Random, table: Table) -> dict[str, str]:
    """Picks a sharding, and gives the key the type that it needs. Empty if the key does not suit it."""
    by = rng.choice(["salt", "time", "range"])
    if by == "range":
        kind = rng.choice(list(SPLITS))
        table.partition[0].type = Type(kind, orders=True)
        return (
            {} if any(column.type.has("decimal") for column in table.partition) else {"by": by, "splits": SPLITS[kind]}
        )
    if not table.clustering:
        return {}
    if by == "salt":
        return {"by": by, "shards": rng.choice(["2", "5", "16"])}
    table.clustering[0].type = Type(rng.choice(["timestamp", "timestamp", "date", "timeuuid"]), orders=True)
    return {
        "by": by,
        "window": rng.choice(["1d", "1w"] if table.clustering[0].type.kind == "date" else ["1s", "1h", "1d"]),
    }


def is_refused(answer: Answer) -> bool:
    return answer.error == INVALID and bool(REFUSED.search(answer.message))


def unrouted(answer: Answer) -> Answer:
    """Drivers are not told which markers make the key of a sharded table."""
    return timeless(answer)._replace(variables=answer.variables and (answer.variables[0], ()))


def range_scans(script: Script) -> set[Statement]:
    """The queries that leave open a part of the partition key of a table that is sharded by range."""
    widths = {
        it.tables: key[1].count(",") + 1
        for it in script.statements()
        if "'by': 'range'" in it.cql and (key := re.search(r"PRIMARY KEY \(\((.*?)\)", it.cql))
    }
    return {it for it in script.statements() if it.is_query and len(FIXED.findall(it.cql)) < widths.get(it.tables, 0)}


def twin(statement: Statement, was_scanned: bool) -> Statement:
    """A table that is sharded by range needs no ALLOW FILTERING to bound its key."""
    if was_scanned and not statement.cql.endswith(" ALLOW FILTERING"):
        return statement._replace(cql=statement.cql + " ALLOW FILTERING")
    return statement._replace(cql=OPTION.sub("", statement.cql))


def run_twins(scripts: list[Script], sharded: Target, plain: Target, counts: Counter[str]) -> list[list[Difference]]:
    """The sharded tables go first, so that their twins can be spared the statements that they refuse."""
    twins, taken = [], []
    for script, answers in zip(scripts, sharded.run(scripts)):
        scans = range_scans(script)
        asked = [
            (it, answer, it in scans) for it, answer in zip(script.statements(), answers) if not is_refused(answer)
        ]
        counts["statements that only a plain table takes"] += len(answers) - len(asked)
        steps: list[Step] = [twin(it, is_scan and answer.error is None) for it, answer, is_scan in asked]
        twins.append(Script(script.keyspace, steps))
        taken.append(asked)
    differences: list[list[Difference]] = [[] for _ in scripts]
    for asked, expected, found in zip(taken, plain.run(twins), differences):
        for position, ((statement, ours, is_scan), theirs) in enumerate(zip(asked, expected, strict=True)):
            verdict = judge(statement, unrouted(theirs), unrouted(ours), is_scan)
            counts[verdict or "unexplained differences"] += 1
            if not verdict:
                found.append(Difference(position, statement, theirs, ours))
    return differences


def judge(statement: Statement, plain: Answer, sharded: Answer, is_range_scan: bool) -> str | None:
    if agree(plain, sharded):
        if plain.error is not None:
            return "equal refusals"
        return "queries with equal rows" if statement.is_query and plain.cells else "other equal answers"
    # Only a scan by range may differ, as it gives the partitions in the order of their keys.
    if not is_range_scan or plain._replace(cells=b"") != sharded._replace(cells=b""):
        return None
    if sorted(map(repr, plain.rows())) == sorted(map(repr, sharded.rows())):
        return "scans by range with equal rows in another order"
    if len(plain.rows()) != len(sharded.rows()):
        return None
    if CUT_SHORT.search(statement.cql):
        return "scans by range with as many rows, of which LIMIT chose others"
    if TOTAL.search(statement.cql) and "GROUP BY" not in statement.cql and orderless(plain) == orderless(sharded):
        return "totals by range that differ in the first row's values, sums or means"
    return None


def orderless(total: Answer) -> list[bytes | None]:
    return [value for row in total.rows() for column, value in zip(total.columns, row) if ORDERLESS.match(column.name)]


def main() -> int:
    parser = argparse.ArgumentParser("differential.twins", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the first script; the others count up from it")
    parser.add_argument("--scripts", type=int, default=20, help=f"how many, of {LENGTH} statements each")
    parser.add_argument("--nodes", type=int, choices=[1, 3], default=3, help="that hold the sharded tables")
    options = parser.parse_args()
    counts, seeds = Counter[str](), range(options.seed, options.seed + options.scripts)
    with (
        tempfile.TemporaryDirectory() as home,
        start_gyre(Path(home, "sharded"), options.nodes) as sharded,
        start_gyre(Path(home, "plain"), 1) as plain,
    ):
        for start in range(0, len(seeds), ABREAST):
            scripts = [generate(seed, LENGTH, ShardedSchema) for seed in seeds[start : start + ABREAST]]
            for script, differences in zip(scripts, run_twins(scripts, sharded, plain, counts)):
                for difference in differences:
                    report(script.keyspace, difference, ("Plain", "Sharded"))
    for what, count in sorted(counts.items()):
        print(f"{count:>10,} {what}")
    return counts["unexplained differences"] > 0


if __name__ == "__main__":
    sys.exit(main())
