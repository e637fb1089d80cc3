"""Takes a difference apart, and finds a rule for each of its pieces."""

import json
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from . import wire
from .client import Answer
from .rules import FOR_ANSWERS, FOR_ROUTING, FOR_SPECS, FOR_VALUES, FOR_WORDS, NAMES, Pair
from .script import Statement

SELECTION = re.compile(r"SELECT (?:JSON )?(?:DISTINCT )?(.*?) FROM t\d")
# A comma, a bracket or a string.
PUNCTUATION = re.compile(r"[,(){}\[\]]|'[^']*'")
SEPARATOR = re.compile(r"([^-+.0-9Es]|(?<!0)s)")


def explain(statement: Statement, cassandra: Answer, gyre: Answer) -> set[str] | None:
    """The names of the rules that it takes, unless some piece has none."""
    if name := first(FOR_ANSWERS, statement, cassandra, gyre):
        return {name}
    if cassandra.error != gyre.error or len(cassandra.columns) != len(gyre.columns):
        return None
    names = set()
    for name in pieces(statement, cassandra, gyre):
        if not name:
            return None
        names.add(name)
    return names or None


def first(rules: Sequence[Callable[..., object]], *arguments: object) -> str | None:
    return next((rule.__name__.replace("_", " ") for rule in rules if rule(*arguments)), None)


def pieces(statement: Statement, cassandra: Answer, gyre: Answer) -> Iterator[str | None]:
    their_variables, their_key = cassandra.variables or ((), ())
    our_variables, our_key = gyre.variables or ((), ())
    for their_spec, our_spec in zip(cassandra.columns + their_variables, gyre.columns + our_variables, strict=True):
        if their_spec != our_spec:
            yield first(FOR_SPECS, their_spec, our_spec)
    if their_key != our_key:
        yield first(FOR_ROUTING, statement)
    if cassandra.cells == gyre.cells:
        return
    their_rows, our_rows = cassandra.rows(), gyre.rows()
    if len(their_rows) != len(our_rows):
        yield None
    texts = selectors(statement)
    if gyre.columns[0].name == "[json]":
        texts.insert(0, NAMES)
    for their_row, our_row in zip(their_rows, our_rows):
        if their_row != our_row:
            their_values, our_values = values(their_row, gyre), values(our_row, gyre)
            for at, (theirs, ours) in enumerate(zip(their_values, our_values, strict=True)):
                if theirs[0] != ours[0]:
                    yield from pieces_of_value(Pair(texts[at] if at < len(texts) else "*", theirs[1], ours[1]))


def pieces_of_value(pair: Pair) -> Iterator[str | None]:
    name = first(FOR_VALUES, pair)
    their_words, our_words = SEPARATOR.split(repr(pair.cassandra)), SEPARATOR.split(repr(pair.gyre))
    if name or len(their_words) != len(our_words):
        yield name
    else:
        yield from (first(FOR_WORDS, theirs, ours) for theirs, ours in zip(their_words, our_words) if theirs != ours)


def selectors(statement: Statement) -> list[str]:
    selection = SELECTION.match(statement.cql)
    text = (selection[1] if selection else "*") + ","
    found, start, depth = [], 0, 0
    for mark in PUNCTUATION.finditer(text):
        depth += (mark[0] in "({[") - (mark[0] in ")}]")
        if mark[0] == "," and depth == 0:
            found.append(text[start : mark.start()].strip())
            start = mark.end()
    return found


def values(row: list[bytes | None], answer: Answer) -> list[tuple[object, Any]]:
    """Each as it is compared, and as rules see it. A row of JSON has one for its names, and then one for each member."""
    if answer.columns[0].name == "[json]" and row[0]:
        members = json.loads(row[0], object_pairs_hook=list, parse_float=Decimal)
        names = [name for name, _ in members]
        return [(names, names), *((repr(value), value) for _, value in members)]
    return [(raw, decode(column.type, raw)) for column, raw in zip(answer.columns, row)]


def decode(ty: wire.WireType, raw: bytes | None) -> Any:
    """Far enough for the rules. What none of them looks into stays bytes."""
    match ty.code:
        case _ if not raw:
            return raw
        case wire.TEXT | wire.ASCII:
            return raw.decode()
        case wire.FLOAT | wire.DOUBLE:
            return struct.unpack(">f" if len(raw) == 4 else ">d", raw)[0]
        case wire.VARINT | wire.BIGINT:
            return int.from_bytes(raw, signed=True)
        case wire.DECIMAL:
            return Decimal(f"{int.from_bytes(raw[4:], signed=True)}e{-int.from_bytes(raw[:4], signed=True)}")
        case wire.LIST | wire.SET | wire.MAP:
            return [decode(ty.parts[at % len(ty.parts)], item) for at, item in enumerate(wire.unpack_all(raw[4:]))]
        case wire.USER | wire.TUPLE:
            items = wire.unpack_all(raw) + [None] * len(ty.parts)
            return tuple(decode(part, item) for part, item in zip(ty.parts, items))
    return raw
