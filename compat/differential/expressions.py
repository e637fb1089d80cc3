"""Random selectors: columns inside functions, operators and aggregates that mostly fit their types."""

from .datatypes import COLLECTIONS, Type
from .draft import Draft
from .scalars import DURATIONS, NUMBERS, SCALARS
from .schema import Regime, names

Typed = tuple[str, Type]

# For results whose type no later choice depends on.
OPAQUE = Type("opaque")
TEXT, BIGINT, TIMESTAMP, DATE = Type("text"), Type("bigint"), Type("timestamp"), Type("date")


class Selectors(Draft):
    def selector(self, plain: bool) -> str:
        """What is not `plain` may show time passing, and must be recognisable by its name."""
        table, roll = self.table, self.rng.random()
        if roll < 0.04:
            return f"token({names(table.partition)})"
        if roll < 0.2 and table.regime is not Regime.COUNTED:
            functions = ["writetime", "writetime", "maxwritetime"] if table.regime is Regime.STAMPED else []
            if functions := functions + ([] if plain else ["ttl"]):
                column = self.one_of(table.columns if self.strays() else table.others)
                part = self.part(column.name, column.type) if self.chance(0.3) else None
                return f"{self.one_of(functions)}({part[0] if part else column.name})"
        text, _ = self.expression(self.one_of([0, 0, 1, 1, 1, 2]))
        return f"{text} AS a{self.rng.randrange(9)}" if self.chance(0.1) else text

    def aggregate(self) -> str:
        if self.chance(0.25):
            return self.one_of(["count(*)", "count(1)"])
        text, ty = self.expression(self.one_of([0, 0, 0, 1]))
        if text.startswith("("):
            return self.aggregate()
        adds = ty.kind in NUMBERS or ty.kind == "counter" or self.strays()
        return f"{self.one_of(['count', 'min', 'max', *(['sum', 'avg'] * 2 if adds else [])])}({text})"

    def expression(self, depth: int) -> Typed:
        column = self.one_of(self.table.columns)
        typed = column.name, column.type
        for _ in range(depth):
            typed = self.wrap(*typed)
        return typed

    def function(self, name: str, *arguments: str) -> str:
        has_old_name = name.startswith(("to_", "min_", "max_")) or "_as_" in name
        return f"{name.replace('_', '') if has_old_name and self.chance(0.3) else name}({', '.join(arguments)})"

    def wrap(self, text: str, ty: Type) -> Typed:
        if ty is OPAQUE:
            return self.one_of([text, f"to_json({text})"]), ty
        kind, roll = self.one_of(list(SCALARS)) if self.strays() else ty.kind, self.rng.random()
        if roll < 0.12:
            # Never as `tojson`: Cassandra names the column by the spelling that it met first.
            return f"to_json({text})", TEXT
        if roll < 0.15:
            return f"({text}, {self.expression(0)[0]})", OPAQUE
        if roll < 0.22 and kind in SCALARS and kind != "blob":
            return self.function(f"{kind}_as_blob", text), OPAQUE
        if kind in NUMBERS or kind == "counter":
            return self.numeric(text, ty)
        if kind in ("timestamp", "date", "timeuuid") and self.chance(0.8):
            return self.temporal(text, kind)
        if kind in ("text", "ascii") and self.chance(0.6):
            return f"{text} + {self.operand(['text', 'ascii'])[0]}", TEXT
        if kind == "vector" and ty.parts[0].kind == "float":
            measure = self.one_of(["cosine", "euclidean", "dot_product"])
            return f"similarity_{measure}({text}, {self.term(ty)})", OPAQUE
        if self.chance(0.6) and (part := self.part(text, ty)):
            return part
        if kind in COLLECTIONS:
            return self.of_collection(text, ty)
        if kind in SCALARS and (kind not in ("blob", "duration") or self.strays()):
            return f"CAST({text} AS {self.one_of(['text', 'text', 'ascii'])})", TEXT
        return text, ty

    def operand(self, kinds: list[str]) -> Typed:
        columns = [column for column in self.table.columns if column.type.kind in kinds]
        if columns and self.chance(0.5):
            column = self.one_of(columns)
            return column.name, column.type
        ty = Type(self.one_of(kinds))
        is_evident = ty.kind in ("int", "double", "text", "ascii") and self.chance(0.7)
        return ty.pick(self.rng).cql if is_evident else f"({ty}){self.term(ty)}", ty

    def numeric(self, text: str, ty: Type) -> Typed:
        roll = self.rng.random()
        if roll < 0.3:
            target = self.one_of([*NUMBERS, "text"])
            # Cassandra goes to a varint by way of 64 bits.
            return f"CAST({f'({text}) % 9999' if target == 'varint' else text} AS {target})", Type(target)
        if roll < 0.45:
            return self.function(self.one_of(["abs", "round"]), text), ty
        if roll < 0.5:
            # A large power would keep Cassandra busy for hours.
            return self.one_of([f"exp(({text}) % 20)", f"log({text})", f"log10({text})"]), OPAQUE
        if roll < 0.57:
            return f"-{text}" if text.isalnum() else f"-({text})", ty
        operands = [(text, ty), self.operand(NUMBERS)]
        kinds = {ty.kind for _, ty in operands}
        # Cassandra takes 64 bits to a decimal by way of a double.
        left, right = (
            f"CAST({text} AS decimal)" if ty.kind in ("bigint", "counter") and "decimal" in kinds else text
            for text, ty in operands
        )
        return f"{left} {self.one_of('+-*/%')} {right}", ty if len(kinds) == 1 else OPAQUE

    def temporal(self, text: str, kind: str) -> Typed:
        roll, duration = self.rng.random(), self.one_of(list(DURATIONS))
        if roll < 0.25 and kind != "timeuuid":
            return f"{text} {self.one_of('+-')} {duration}", DATE if kind == "date" else OPAQUE
        if roll < 0.4:
            return self.function("floor", text, duration), DATE if kind == "date" else TIMESTAMP
        if roll < 0.5 and kind == "timestamp":
            return self.function(self.one_of(["min_timeuuid", "max_timeuuid"]), text), Type("timeuuid")
        if roll < 0.65:
            target = self.one_of([DATE, TIMESTAMP])
            return f"CAST({text} AS {target})", target
        name, result = self.one_of([("to_date", DATE), ("to_timestamp", TIMESTAMP), ("to_unix_timestamp", BIGINT)])
        return self.function(name, text), result

    def part(self, text: str, ty: Type) -> Typed | None:
        """A field, an element or a slice."""
        if ty.name:
            index = self.rng.randrange(len(ty.fields))
            return f"{text}.{ty.fields[index]}", ty.parts[index]
        if ty.kind not in ("set", "map"):
            return None
        if self.chance(0.5):
            return f"{text}[{self.term(ty.parts[0])}]", ty.parts[-1]
        ends = [self.term(ty.parts[0]), self.term(ty.parts[0]) if self.chance(0.5) else ""]
        self.rng.shuffle(ends)
        return f"{text}[{ends[0]} .. {ends[1]}]", ty

    def of_collection(self, text: str, ty: Type) -> Typed:
        if self.chance(0.25):
            return f"collection_count({text})", Type("int")
        if ty.kind == "map":
            keys = self.chance(0.5)
            result = Type("set", ty.parts[:1]) if keys else Type("list", ty.parts[1:])
            return f"map_{'keys' if keys else 'values'}({text})", result
        folds = ["min", "max", *(["sum", "avg"] if ty.parts[0].kind in NUMBERS or self.strays() else [])]
        return f"collection_{self.one_of(folds)}({text})", ty.parts[0]
