"""Random tables and user-defined types, and the statements that create and alter them."""

import enum
import itertools
from dataclasses import dataclass
from random import Random

from .datatypes import Type, random_type
from .scalars import Value
from .script import TTL_STEP, Statement


class Regime(enum.Enum):
    """How a table is written. Each keeps the answers independent of the servers' clocks."""

    # Every write gives its timestamp, and many tie or arrive late.
    STAMPED = enum.auto()
    # No write gives one, and no query asks for one. Many writes have conditions.
    CONDITIONAL = enum.auto()
    COUNTED = enum.auto()


@dataclass(eq=False)
class Column:
    name: str
    type: Type
    static: bool = False
    descending: bool = False
    # How many values it takes.
    variety: int = 6

    def pick(self, rng: Random) -> Value:
        return self.type.pick(rng, self.variety)

    def __str__(self) -> str:
        return f"{self.name} {self.type}{' STATIC' if self.static else ''}"


@dataclass(eq=False)
class Table:
    name: str
    regime: Regime
    partition: list[Column]
    clustering: list[Column]
    others: list[Column]
    default_ttl: int = 0
    sharding: dict[str, str] | None = None

    @property
    def key(self) -> list[Column]:
        return self.partition + self.clustering

    @property
    def columns(self) -> list[Column]:
        return self.partition + self.clustering + self.others

    @property
    def statics(self) -> list[Column]:
        return [column for column in self.others if column.static]

    def create(self) -> Statement:
        key = ", ".join([f"({names(self.partition)})", *(column.name for column in self.clustering)])
        options = [f"default_time_to_live = {self.default_ttl}"] if self.default_ttl else []
        if any(column.descending for column in self.clustering):
            order = ", ".join(f"{column.name} {'DESC' if column.descending else 'ASC'}" for column in self.clustering)
            options.append(f"CLUSTERING ORDER BY ({order})")
        if self.sharding:
            options.append(f"sharding = {self.sharding}")
        cql = f"CREATE TABLE {self.name} ({', '.join(map(str, self.columns))}, PRIMARY KEY ({key}))"
        return Statement(cql + (" WITH " + " AND ".join(options) if options else ""), (self.name,))


def names(columns: list[Column]) -> str:
    return ", ".join(column.name for column in columns)


class Schema:
    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.numbers = itertools.count()
        self.users: list[Type] = []
        for name in ("u0", "u1"):
            parts = [self.field_type() for _ in range(rng.randint(1, 3))]
            self.users.append(Type("user", parts, name=name, fields=[self.name("f") for _ in parts]))
        last = rng.choice(list(Regime))
        regimes = [Regime.STAMPED, Regime.STAMPED, Regime.CONDITIONAL, last]
        self.tables = [self.table(f"t{number}", regime) for number, regime in enumerate(regimes)]

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def field_type(self) -> Type:
        # The type may come to be used in a key.
        return random_type(self.rng, self.users, 1 if self.rng.random() < 0.3 else 0, orders=True)

    def key_column(self, prefix: str, variety: int) -> Column:
        ty = random_type(self.rng, self.users, 2 if self.rng.random() < 0.15 else 0, orders=True)
        # Cassandra fails within on `{}` for a descending map.
        descending = prefix == "c" and ty.kind != "map" and self.rng.random() < 0.35
        return Column(self.name(prefix), ty, descending=descending, variety=variety)

    def other_column(self, regime: Regime, may_be_static: bool) -> Column:
        rng = self.rng
        ty = random_type(rng, self.users, rng.choice([0, 2]), frozen=rng.random() < 0.3)
        static = may_be_static and rng.random() < 0.3
        return Column(self.name("s" if static else "v"), Type("counter") if regime is Regime.COUNTED else ty, static)

    def table(self, name: str, regime: Regime) -> Table:
        rng = self.rng
        parts, depth = rng.choice([1, 1, 2, 3]), rng.choice([0, 1, 1, 2, 2, 3])
        partition = [self.key_column("p", [5 if depth else 14, 3, 2][parts - 1]) for _ in range(parts)]
        clustering = [self.key_column("c", [8, 4, 3][depth - 1]) for _ in range(depth)]
        has_statics = depth > 0 and rng.random() < 0.6
        count = rng.randint(1, 3) if regime is Regime.COUNTED else rng.randint(2, 7)
        others = [self.other_column(regime, has_statics and number > 0) for number in range(count)]
        expires = regime is Regime.CONDITIONAL and rng.random() < 0.2
        return Table(name, regime, partition, clustering, others, 50 * TTL_STEP if expires else 0)

    def create(self) -> list[Statement]:
        fields = [", ".join(f"{name} {ty}" for name, ty in zip(user.fields, user.parts)) for user in self.users]
        types = [Statement(f"CREATE TYPE {user.name} ({text})") for user, text in zip(self.users, fields)]
        return types + [table.create() for table in self.tables]

    def alter(self) -> Statement:
        rng = self.rng
        table, user = rng.choice(self.tables), rng.choice(self.users)
        change = rng.choice(["add", "add", "drop", "rename", "add field", "add field", "rename field", "truncate"])
        if change == "truncate":
            return Statement(f"TRUNCATE {table.name}", (table.name,))
        # A type in a partition key cannot gain fields.
        if change.endswith("field") and not any(column.type.has("user") for t in self.tables for column in t.partition):
            return self.alter_type(user, change == "add field")
        if change == "rename":
            column = rng.choice(table.key)
            old, column.name = column.name, self.name(column.name[0])
            action = f"RENAME {old} TO {column.name}"
        elif change == "drop" and len(table.others) > 2:
            action = f"DROP {table.others.pop(rng.randrange(1, len(table.others))).name}"
        else:
            table.others.append(self.other_column(table.regime, bool(table.clustering)))
            action = f"ADD {table.others[-1]}"
        return Statement(f"ALTER TABLE {table.name} {action}", (table.name,))

    def alter_type(self, user: Type, adds: bool) -> Statement:
        name = self.name("f")
        if adds:
            user.fields.append(name)
            user.parts.append(random_type(self.rng, [], 0, orders=True))
            action = f"ADD {name} {user.parts[-1]}"
        else:
            action, user.fields[0] = f"RENAME {user.fields[0]} TO {name}", name
        for table in self.tables:
            for column in table.columns:
                column.type.forget()
        return Statement(f"ALTER TYPE {user.name} {action}")
