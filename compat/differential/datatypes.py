"""Random types. Each has a small pool of values, so that writes overlap and conditions and filters match."""

import json
from dataclasses import dataclass, field
from random import Random

from .scalars import SCALARS, Value, exact, unsigned_vint
from .wire import INT, pack_all

COLLECTIONS = ("list", "set", "map")
# In a vector, values of other types are preceded by their sizes.
FIXED_IN_VECTORS = ("int", "bigint", "float", "double", "boolean", "timestamp", "uuid", "timeuuid")


@dataclass(eq=False)
class Type:
    # The name of a scalar type, or list, set, map, tuple, vector or user.
    kind: str
    parts: list["Type"] = field(default_factory=list)
    frozen: bool = True
    # A user-defined type's. All its uses share `parts` and `fields`, and so see what ALTER TYPE does.
    name: str = ""
    fields: list[str] = field(default_factory=list)
    dimensions: int = 0
    # Gyre drops the trailing zeros of a decimal that orders rows or elements, so those get none.
    orders: bool = False
    pool: list[Value] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [*map(str, self.parts), *([str(self.dimensions)] if self.dimensions else [])]
        text = self.name or (f"{self.kind}<{', '.join(parts)}>" if parts else self.kind)
        return f"frozen<{text}>" if self.frozen and (self.name or self.kind in COLLECTIONS) else text

    def has(self, kind: str) -> bool:
        return self.kind == kind or any(part.has(kind) for part in self.parts)

    def pick(self, rng: Random, variety: int = 6) -> Value:
        if len(self.pool) < variety:
            self.pool.append(self.draw(rng))
            return self.pool[-1]
        return self.pool[int(rng.random() * variety)]

    def forget(self) -> None:
        """Drops the values that may name fields, after those have changed."""
        if self.has("user"):
            self.pool.clear()
            for part in self.parts:
                part.forget()

    def draw(self, rng: Random) -> Value:
        if self.kind in COLLECTIONS:
            count = rng.choice([0, 1, 1, 2, 2, 3, 4])
            return self.collect([[part.pick(rng) for part in self.parts] for _ in range(count)])
        if self.kind == "vector":
            return self.vector([self.parts[0].pick(rng) for _ in range(self.dimensions)])
        if self.parts:
            return self.record([part.pick(rng) if rng.random() < 0.85 else None for part in self.parts])
        if self.kind == "decimal":
            return exact(rng, padded=not self.orders)
        return SCALARS["bigint" if self.kind == "counter" else self.kind](rng)

    def collect(self, entries: list[list[Value]]) -> Value:
        """A literal has its entries as they came. Bound values have them sorted, as drivers send them."""
        if self.kind != "list":
            entries = list({entry[0].rank: entry for entry in entries}.values())
        cql = ", ".join(": ".join(item.cql for item in entry) for entry in entries)
        if self.kind == "map":
            keys = (key.json if key.json[0] == '"' else json.dumps(key.json) for key, _ in entries)
            document = "{" + ", ".join(f"{key}: {entry[1].json}" for key, entry in zip(keys, entries)) + "}"
        else:
            document = "[" + ", ".join(entry[0].json for entry in entries) + "]"
        ordered = entries if self.kind == "list" else sorted(entries, key=lambda entry: entry[0].rank)
        items = [item for entry in ordered for item in entry]
        raw = INT.pack(len(entries)) + pack_all(item.raw for item in items)
        return Value(f"[{cql}]" if self.kind == "list" else f"{{{cql}}}", document, raw, tuple(i.rank for i in items))

    def vector(self, items: list[Value]) -> Value:
        is_fixed = self.parts[0].kind in FIXED_IN_VECTORS
        raw = b"".join(item.raw if is_fixed else unsigned_vint(len(item.raw)) + item.raw for item in items)
        cql, document = ", ".join(item.cql for item in items), ", ".join(item.json for item in items)
        return Value(f"[{cql}]", f"[{document}]", raw, tuple(item.rank for item in items))

    def record(self, items: list[Value | None]) -> Value:
        literals = [item.cql if item else "null" for item in items]
        documents = [item.json if item else "null" for item in items]
        if self.name:
            cql = "{" + ", ".join(f"{name}: {item}" for name, item in zip(self.fields, literals)) + "}"
            document = "{" + ", ".join(f'"{name}": {item}' for name, item in zip(self.fields, documents)) + "}"
        else:
            cql, document = f"({', '.join(literals)})", f"[{', '.join(documents)}]"
        raw = pack_all(item.raw if item else None for item in items)
        return Value(cql, document, raw, tuple((item.rank,) if item else () for item in items))


def random_type(rng: Random, users: list[Type], depth: int, orders: bool = False, frozen: bool = True) -> Type:
    """`orders` tells that its values will be sorted, as those of keys are."""

    def inner(orders: bool = orders) -> Type:
        return random_type(rng, users, depth - 1 if rng.random() < 0.3 else 0, orders)

    kind = rng.choice(["list", "list", "set", "set", "map", "map", "map", "tuple", "user", "user", "vector"])
    users = [user for user in users if not (orders and user.has("duration"))]
    if depth <= 0 or (kind == "user" and not users):
        kind = rng.choice([*SCALARS, "int", "int", "int", "text", "text"])
        return Type("int" if orders and kind == "duration" else kind, orders=orders)
    if kind == "user":
        user = rng.choice(users)
        return Type(kind, user.parts, frozen, user.name, user.fields)
    if kind == "vector":
        element = Type(rng.choice(["float", "float", "float", "int", "text", "double", "smallint"]))
        return Type(kind, [element], dimensions=rng.randint(1, 3))
    if kind == "tuple":
        return Type(kind, [inner() for _ in range(rng.randint(1, 3))])
    return Type(
        kind, [inner()] if kind == "list" else [inner(True)] if kind == "set" else [inner(True), inner()], frozen
    )
