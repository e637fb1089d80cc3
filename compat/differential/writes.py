"""Random INSERT, UPDATE, DELETE and BATCH statements."""

import json
from random import Random

from .datatypes import COLLECTIONS, Type
from .draft import BOUNDS, Draft
from .scalars import NUMBERS
from .schema import Column, Regime, Table, names
from .script import TTL_STEP, Statement


class Write(Draft):
    def __init__(self, rng: Random, table: Table, position: int, is_late: bool) -> None:
        """`position` is its place in the script. Counters are only added to until it `is_late`, then only deleted."""
        super().__init__(rng, table)
        self.position, self.is_late = position, is_late
        self.stamped = table.regime is Regime.STAMPED
        self.conditional = table.regime is Regime.CONDITIONAL and self.chance(0.6)
        self.in_chance = 0.01 if self.conditional else 0.1
        # With an empty IN, Cassandra checks no values, and fails within if it is to read a list.
        self.least_choices = int(
            self.careless or any(column.type.kind in ("list", "counter") for column in table.others)
        )
        self.may_read = True
        # Set where a batch keeps to one partition.
        self.partition: list[str] | None = None

    def statement(self) -> Statement:
        return self.finish(self.batch() if self.chance(0.12) else self.single())

    def single(self) -> str:
        if self.table.regime is Regime.COUNTED:
            return self.delete() if self.is_late else self.insert() if self.strays() else self.update()
        return self.one_of([self.insert] * 4 + [self.update] * 4 + [self.delete] * 2)()

    def batch(self) -> str:
        kind = "COUNTER " if (self.table.regime is Regime.COUNTED) != self.strays() else self.one_of(["", "UNLOGGED "])
        if (self.conditional and not self.strays()) or self.chance(0.4):
            self.partition = [column.pick(self.rng).cql for column in self.table.partition]
        using, conditional, parts = "", self.conditional, []
        if self.stamped and self.chance(0.5):
            using, self.stamped = self.using(ttl=False), False
        for _ in range(self.rng.randint(1, 4)):
            self.conditional = conditional and self.chance(0.5)
            # In a conditional batch, Cassandra reads only the rows that have conditions.
            self.may_read = self.conditional or not conditional
            parts.append(self.single())
        return f"BEGIN {kind}BATCH{using} {'; '.join(parts)}; APPLY BATCH"

    def using(self, ttl: bool) -> str:
        options = []
        if self.stamped:
            # Never null or unset, which would bring in the server's clock.
            timestamp = 100 + self.position // 40 + self.one_of([0, 0, 0, 0, 1, -1, -2, -10])
            bound = self.prepared and self.chance(0.5)
            options.append(f"TIMESTAMP {self.marker(timestamp.to_bytes(8, signed=True)) if bound else timestamp}")
        if ttl and self.chance(0.01 if self.table.regime is Regime.COUNTED else 0.2):
            # No two statements have the same, or the second in which each ran would break ties.
            seconds = -1 if self.strays() else self.one_of([0, *[(self.position + 100) * TTL_STEP] * 5])
            options.append(f"TTL {self.marker(seconds.to_bytes(4, signed=True)) if self.prepared else seconds}")
        return " USING " + " AND ".join(options) if options else ""

    def fix_partition(self) -> list[str]:
        if self.partition:
            return [f"{column.name} = {value}" for column, value in zip(self.table.partition, self.partition)]
        return self.fix(self.table.partition, self.in_chance)

    def targets(self, most: int) -> tuple[list[Column], list[Column]]:
        """Some columns to change, and the clustering columns that it takes to do so."""
        table = self.table
        columns = self.some_of(table.statics if table.statics and self.chance(0.15) else table.others, most)
        if self.strays():
            columns.append(self.one_of(table.columns))
        needs_row = not all(column.static for column in columns)
        return columns, table.clustering if needs_row != self.strays() else []

    def insert(self) -> str:
        table = self.table
        columns, clustering = self.targets(len(table.others)) if self.chance(0.95) else ([], table.clustering)
        if not self.partition and self.chance(0.15):
            body = self.document(table.partition + clustering + columns)
        else:
            values = list(self.partition or map(self.term, table.partition))
            values += [*map(self.term, clustering), *map(self.nullable, columns)]
            body = f"({names(table.partition + clustering + columns)}) VALUES ({', '.join(values)})"
        return f"INSERT INTO {table.name} {body}{' IF NOT EXISTS' if self.conditional else ''}{self.using(ttl=True)}"

    def document(self, columns: list[Column]) -> str:
        fields = {}
        for column in columns:
            value = column.pick(self.rng).json if column in self.table.key or self.chance(0.9) else "null"
            fields[column.name] = (
                self.one_of(["null", "7", '"x"', "[7]", "{}", "true", "1.5"]) if self.strays() else value
            )
        text = "{" + ", ".join(f"{json.dumps(name)}: {value}" for name, value in fields.items()) + "}"
        document = self.marker(text.encode()) if self.prepared else "'" + text.replace("'", "''") + "'"
        return f"JSON {document}{self.one_of(['', ' DEFAULT NULL', ' DEFAULT UNSET', ' DEFAULT UNSET'])}"

    def update(self) -> str:
        columns, clustering = self.targets(3)
        changes = ", ".join(map(self.assignment, columns))
        # Cassandra adds to a static list or counter once for each row that is named.
        adds_up = any(column.static and column.type.kind in ("list", "counter") for column in columns)
        where = self.where(self.fix_partition() + self.fix(clustering, 0 if adds_up else self.in_chance))
        return f"UPDATE {self.table.name}{self.using(ttl=True)} SET {changes}{where}{self.conditions(clustering)}"

    def assignment(self, column: Column) -> str:
        name, ty = column.name, column.type
        if ty.kind == "counter" or (not ty.parts and self.strays()):
            return f"{name} {self.one_of([f'= {name} +', f'= {name} -', '+=', '-='])} {self.term(column)}"
        if self.conditional and ty.kind in (*NUMBERS, "text", "ascii") and self.chance(0.2):
            return f"{name} = {name} + {column.pick(self.rng).cql}"
        if not ty.parts or (ty.frozen and not self.strays()) or self.chance(0.25):
            return f"{name} = {self.nullable(column) if self.chance(0.9) else self.computed(column)}"
        may_edit = self.may_read or ty.kind != "list"
        if may_edit and ty.kind != "set" and self.chance(1 if ty.name else 0.35):
            element, element_type = self.element(column)
            return f"{element} = {self.nullable(element_type)}"
        if may_edit and self.chance(0.3):
            return f"{name} = {name} - {self.term(Type('set', ty.parts[:1]) if ty.kind == 'map' else ty)}"
        if ty.kind == "list" and self.chance(0.4):
            return f"{name} = {self.term(ty)} + {name}"
        # Cassandra fails within on appending an unset list.
        return (
            f"{name} {self.one_of([f'= {name} +', '+='])} {self.term(ty) if ty.kind == 'list' else self.nullable(ty)}"
        )

    def computed(self, column: Column) -> str:
        kind, value = column.type.kind, column.pick(self.rng)
        if kind in ("int", "bigint", "double") and self.chance(0.5):
            return f"{value.cql} {self.one_of('+-*')} {self.rng.randint(1, 3)}"
        if not column.type.parts and kind != "blob" and self.chance(0.5):
            return f"blob_as_{kind}(0x{value.raw.hex()})"
        return "from_json('" + value.json.replace("'", "''") + "')"

    def element(self, column: Column) -> tuple[str, Type]:
        name, ty = column.name, column.type
        if ty.name:
            index = self.rng.randrange(len(ty.fields))
            return f"{name}.{ty.fields[index]}", ty.parts[index]
        key = (
            self.term(ty.parts[0])
            if ty.kind in ("set", "map")
            else self.number(self.one_of([0, 0, 0, 1, 1, 2, 2 if self.conditional else -1]))
        )
        return f"{name}[{key}]", ty.parts[-1]

    def delete(self) -> str:
        what, clustering, scope = "", self.table.clustering, self.rng.random()
        if scope < 0.45:
            columns, clustering = self.targets(2)
            what = ", ".join(map(self.deletion, columns)) + " "
        if scope < 0.7 or (self.conditional and not self.strays()):
            rows = self.fix(clustering, self.in_chance)
        else:
            # Cassandra's replica fails on a null bound here, or times out.
            self.careless = False
            rows = self.slice(self.in_chance) if scope < 0.96 else []
        where = self.where(self.fix_partition() + rows)
        return f"DELETE {what}FROM {self.table.name}{self.using(ttl=False)}{where}{self.conditions(clustering)}"

    def deletion(self, column: Column) -> str:
        has_elements = column.type.parts and (not column.type.frozen or self.strays())
        has_elements = has_elements and (self.may_read or column.type.kind != "list")
        return self.element(column)[0] if has_elements and self.chance(0.6) else column.name

    def conditions(self, clustering: list[Column]) -> str:
        if not self.conditional:
            return ""
        if self.chance(0.25):
            return " IF EXISTS"
        table = self.table
        columns = table.columns if self.strays() else table.others if clustering else table.statics or table.others
        return " IF " + " AND ".join(self.condition(self.one_of(columns)) for _ in range(self.one_of([1, 1, 1, 2])))

    def condition(self, column: Column) -> str:
        subject, ty = column.name, column.type
        if ty.kind in COLLECTIONS and self.chance(0.2):
            if ty.kind == "map" and self.chance(0.5):
                return f"{subject} CONTAINS KEY {self.term(ty.parts[0])}"
            return f"{subject} CONTAINS {self.term(ty.parts[-1])}"
        operator = self.one_of(["=", "=", "!=", "!=", "!=", "IN", *BOUNDS])
        has_elements = ty.kind in ("list", "user") or (ty.kind == "set" and self.strays())
        if ty.kind == "map":
            # Cassandra compares an entry's value as if it had the type of the key.
            key, value = ty.parts
            has_elements = str(key) == str(value) or (key.kind in ("text", "ascii", "blob") and operator not in BOUNDS)
        if has_elements and self.chance(0.5):
            subject, ty = self.element(column)
        if operator == "IN":
            return f"{subject} IN {self.choices(ty) if self.chance(0.7) else f'({self.term(ty)}, null)'}"
        return f"{subject} {operator} {self.term(ty) if operator in BOUNDS else self.nullable(ty)}"
