"""One statement while it is being made up: its terms, its markers and its mistakes."""

import re
from collections.abc import Sequence
from random import Random
from typing import TypeVar

from .datatypes import Type
from .scalars import Value
from .schema import Column, Table, names
from .script import UNSET, Bound, Statement
from .wire import INT, pack_all

T = TypeVar("T")

# Stands for a marker until the statement is finished, so that its clauses can be made in any order.
PLACEHOLDER = re.compile("\x01([0-9]+)\x02")
STRAY_LITERALS = ["null", "null", "'x'", "7", "1.5", "true", "[7]", "{7}", "(7, 7, 7, 7)", "{7: 7}", "{}", "1h"]
STRAY_VALUES: list[Bound] = [None, None, UNSET, UNSET, b"\x80\xfe\xfd"]
BOUNDS = ["<", "<=", ">", ">="]


class Draft:
    def __init__(self, rng: Random, table: Table) -> None:
        self.rng, self.table = rng, table
        self.prepared = rng.random() < 0.25
        # A careless statement strays at some of its choices. Most of those are then invalid.
        self.careless = rng.random() < 0.12
        self.values: list[Bound] = []
        self.least_choices = 0

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.random() * len(choices))]

    def some_of(self, choices: Sequence[T], most: int) -> list[T]:
        return self.rng.sample(choices, min(len(choices), 1 + int(self.rng.random() * most)))

    def strays(self) -> bool:
        return self.careless and self.rng.random() < 0.1

    def marker(self, value: Bound) -> str:
        self.values.append(value)
        return f"\x01{len(self.values) - 1}\x02"

    def write(self, value: Value) -> str:
        if self.prepared and self.chance(0.8):
            return self.marker(self.one_of(STRAY_VALUES) if self.strays() else value.raw)
        # Cassandra reads any constant as a tuple whose fields are joined by colons.
        return self.one_of(STRAY_LITERALS) if self.strays() and value.cql[0] != "(" else value.cql

    def term(self, of: Column | Type) -> str:
        return self.write(of.pick(self.rng))

    def nullable(self, of: Column | Type) -> str:
        if self.chance(0.88):
            return self.term(of)
        return self.marker(self.one_of([None, UNSET])) if self.prepared else "null"

    def number(self, number: int, size: int = 4) -> str:
        return self.write(Value(str(number), "", number.to_bytes(size, signed=True), number))

    def choices(self, of: Column | Type) -> str:
        """What follows IN."""
        values = [of.pick(self.rng) for _ in range(self.one_of([self.least_choices, 1, 2, 2, 2, 3, 3, 3, 4]))]
        if self.prepared and self.chance(0.4):
            return self.marker(INT.pack(len(values)) + pack_all(value.raw for value in values))
        return f"({', '.join(map(self.write, values))})"

    def fix(self, columns: list[Column], in_chance: float = 0.0) -> list[str]:
        """Relations that give each column one value, or some."""
        relations = []
        for column in columns:
            if self.strays():
                relations += [self.relation(self.one_of(self.table.columns)) for _ in range(self.one_of([0, 1]))]
            elif self.chance(in_chance):
                relations.append(f"{column.name} IN {self.choices(column)}")
            else:
                relations.append(f"{column.name} = {self.term(column)}")
        return relations

    def relation(self, column: Column) -> str:
        """Any relation that a filter can have."""
        name, ty = column.name, column.type
        if ty.kind in ("list", "set", "map") and self.chance(0.5 if ty.frozen else 0.97):
            if ty.kind == "map" and self.chance(0.6):
                if not ty.frozen and self.chance(0.5):
                    return f"{name}[{self.term(ty.parts[0])}] = {self.term(ty.parts[1])}"
                return f"{name} CONTAINS KEY {self.term(ty.parts[0])}"
            return f"{name} CONTAINS {self.term(ty.parts[-1])}"
        if self.strays():
            return f"{name} {self.one_of(['CONTAINS', 'CONTAINS KEY', '!='])} {self.term(column)}"
        operator = self.one_of(["=", "=", "IN", *BOUNDS])
        return f"{name} {operator} {self.choices(column) if operator == 'IN' else self.term(column)}"

    def row_of(self, columns: list[Column], as_marker: bool) -> str:
        if as_marker != (self.prepared and self.strays()):
            return self.marker(pack_all(column.pick(self.rng).raw for column in columns))
        return f"({', '.join(map(self.term, columns))})"

    def slice(self, in_chance: float) -> list[str]:
        """Relations that fix the first clustering columns, and may bound the next."""
        clustering = self.table.clustering
        count = self.rng.randint(0, len(clustering))
        fixed, rest = clustering[:count], clustering[count:]
        as_marker = self.prepared and self.chance(0.3)
        if fixed and self.chance(0.15):
            rows = [self.row_of(fixed, as_marker) for _ in range(self.rng.randint(1, 3) if self.chance(0.6) else 0)]
            relations = [
                f"({names(fixed)}) " + (f"IN ({', '.join(rows)})" if rows else f"= {self.row_of(fixed, as_marker)}")
            ]
        else:
            relations = self.fix(fixed, in_chance)
        as_tuples = self.chance(0.35)
        for operators in self.some_of([BOUNDS[:2], BOUNDS[2:]], 2) if rest and self.chance(0.8) else []:
            operator = self.one_of(BOUNDS if self.strays() else operators)
            if as_tuples != self.strays():
                columns = rest[: self.rng.randint(1, len(rest))]
                relations.append(f"({names(columns)}) {operator} {self.row_of(columns, as_marker)}")
            else:
                relations.append(f"{rest[0].name} {operator} {self.term(rest[0])}")
        return relations

    def where(self, relations: list[str]) -> str:
        if self.strays():
            relations.append(self.relation(self.one_of(self.table.columns)))
        if self.chance(0.2):
            self.rng.shuffle(relations)
        return " WHERE " + " AND ".join(relations) if relations else ""

    def finish(self, cql: str, page_size: int | None = None) -> Statement:
        if not self.values:
            return Statement(cql, (self.table.name,), (), page_size)
        values = tuple(self.values[int(index)] for index in PLACEHOLDER.findall(cql))
        return Statement(PLACEHOLDER.sub("?", cql), (self.table.name,), values, page_size)
