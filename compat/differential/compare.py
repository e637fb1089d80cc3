"""Compares the answers to a script, and keeps count."""

import re
from collections import Counter
from typing import NamedTuple

from .client import Answer
from .explain import explain
from .rules import unread_columns
from .script import TTL_STEP, Script, Statement
from .wire import INT, LIST, pack_all, unpack_all


class Difference(NamedTuple):
    # Among the statements of the script.
    position: int
    statement: Statement
    expected: Answer
    actual: Answer

    @property
    def aspect(self) -> str:
        expected, actual = self.expected, self.actual
        if expected.error != actual.error:
            return " for ".join("success" if it.error is None else f"error {it.error:04x}" for it in (actual, expected))
        return (
            "columns"
            if expected.columns != actual.columns
            else "rows"
            if expected.cells != actual.cells
            else "variables"
        )


def whole_ttl(value: bytes | None) -> bytes | None:
    return value and INT.pack(-(-int.from_bytes(value) // TTL_STEP) * TTL_STEP)


def timeless(answer: Answer) -> Answer:
    """The answer as it would have been had no time passed since the writes."""
    if not any(column.name.startswith("ttl(") for column in answer.columns):
        return answer
    cells = []
    for row in answer.rows():
        for column, value in zip(answer.columns, row):
            if value and column.name.startswith("ttl("):
                is_list = column.type.code == LIST
                value = value[:4] + pack_all(map(whole_ttl, unpack_all(value[4:]))) if is_list else whole_ttl(value)
            cells.append(value)
    return answer._replace(cells=pack_all(cells))


def agree(expected: Answer, actual: Answer) -> bool:
    """Messages may differ, and a refusal may come when a statement is prepared or when it is run."""
    return expected.error == actual.error and (expected.error is not None or expected == actual)


def shows(statement: Statement, answer: Answer, columns: set[str]) -> bool:
    names = re.findall(r"\w+", statement.cql) + [column.name for column in answer.columns]
    return "JSON *" in statement.cql or not columns.isdisjoint(names)


def compare(
    script: Script, expected: list[Answer], actual: list[Answer], counts: Counter[str], known: bool = True
) -> list[Difference]:
    """Gives the differences that no rule explains, or without the `known` ones, all."""
    differences, parted, doubtful, unread = [], set[str](), set[str](), set[str]()
    for position, (statement, theirs, ours) in enumerate(zip(script.statements(), expected, actual, strict=True)):
        if parted.intersection(statement.tables):
            counts["not compared, since an earlier difference changed the table's data"] += 1
            continue
        counts["statements compared"] += 1
        kind = "queries" if statement.is_query else "conditional writes" if theirs.columns else "other statements"
        if theirs.error is not None:
            counts["statements that were refused"] += 1
        elif statement.is_query:
            counts[f"{kind} that returned {'rows' if theirs.cells else 'no rows'}"] += 1
        else:
            counts[f"{kind} that {'took effect' if theirs.took_effect else 'did not apply'}"] += 1
        if not statement.is_query and theirs.columns and theirs.took_effect:
            unread |= unread_columns(statement)
            doubtful.update(statement.tables if unread_columns(statement) else ())
        if agree(theirs, ours) or agree(theirs := timeless(theirs), ours := timeless(ours)):
            continue
        if known and (rules := explain(statement, theirs, ours)):
            counts["statements with a known difference"] += 1
            counts.update(f"with a known difference: {rule}" for rule in rules)
        elif known and doubtful.intersection(statement.tables) and shows(statement, theirs, unread):
            counts["statements with a known difference"] += 1
            counts["with a known difference: cassandra did not read the row that it changed"] += 1
            parted.update(statement.tables)
        else:
            differences.append(Difference(position, statement, theirs, ours))
        if not statement.is_query and theirs.took_effect != ours.took_effect:
            parted.update(statement.tables)
    counts["unexplained differences"] += len(differences)
    return differences
