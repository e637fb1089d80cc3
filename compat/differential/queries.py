"""Random SELECT statements."""

from .draft import BOUNDS
from .expressions import Selectors
from .schema import names
from .script import Statement

# More rows than any table has.
WHOLE_PAGE = 5000


class Query(Selectors):
    def statement(self) -> Statement:
        table = self.table
        shape = self.one_of(["rows"] * 15 + ["distinct", "total", "total", "groups", "groups"])
        reach = self.one_of(["one"] * 5 + ["several", "several", "all", "all", "tokens"])
        relations = self.partitions(reach)
        filters = self.chance(0.25)
        if (shape != "distinct" or self.strays()) and self.chance(0.55 if reach in ("one", "several") else 0.15):
            relations += self.slice(0.25)
            filters |= reach in ("all", "tokens")
        if filters and self.chance(0.9):
            free = [column for column in table.columns if not any(column.name in text for text in relations)]
            columns = table.statics if shape == "distinct" and not self.strays() else free
            relations += map(self.relation, self.some_of(columns, self.one_of([1, 1, 2])))

        orders = bool(table.clustering) and (reach in ("one", "several") or self.strays()) and self.chance(0.3)
        # Cassandra does not sort rows of JSON from several partitions.
        as_json = self.chance(0.08) and not (orders and (reach == "several" or self.careless))
        cql = f"SELECT {'JSON ' if as_json else ''}{self.selection(shape, as_json)} FROM {table.name}"
        cql += self.where(relations)
        if shape == "groups" or self.strays():
            cql += f" GROUP BY {self.grouping()}"
        if orders:
            cql += f" ORDER BY {self.ordering()}"
        if (shape in ("rows", "groups") or self.strays()) and self.chance(0.15):
            cql += f" PER PARTITION LIMIT {self.limit()}"
        if self.chance(0.3):
            cql += f" LIMIT {self.limit()}"
        if filters != self.strays():
            cql += " ALLOW FILTERING"
        if self.careless and not self.values and self.chance(0.05):
            cql = self.garble(cql)
        page_sizes = [None, None, WHOLE_PAGE] + (
            [] if orders and (reach == "several" or self.careless) else [1, 2, 3, 5, 8, 20]
        )
        return self.finish(cql, self.one_of(page_sizes))

    def partitions(self, reach: str) -> list[str]:
        key = self.table.partition
        if reach != "tokens":
            return [] if reach == "all" else self.fix(key, 0.7 if reach == "several" else 0)
        relations = []
        for operators in self.some_of([BOUNDS[:2], BOUNDS[2:]], 2) if self.chance(0.9) else [["="]]:
            if self.chance(0.5):
                bound = f"token({', '.join(map(self.term, key))})"
            else:
                bound = self.number(self.one_of([-(2**63), 2**63 - 1, 0, *[self.rng.getrandbits(64) - 2**63] * 3]), 8)
            relations.append(f"token({names(key[::-1] if self.strays() else key)}) {self.one_of(operators)} {bound}")
        return relations

    def selection(self, shape: str, as_json: bool) -> str:
        table, count = self.table, self.one_of([1, 1, 2, 2, 3, 4])
        if shape == "distinct":
            columns = table.partition + self.some_of(table.statics, 2)
            return f"DISTINCT {names(self.some_of(table.columns, 3) if self.strays() else columns)}"
        if shape == "total" or (shape == "groups" and self.chance(0.8)):
            plain = self.some_of(table.columns, 2) if self.chance(0.5) else []
            return ", ".join([column.name for column in plain] + [self.aggregate() for _ in range(count)])
        if self.chance(0.45):
            return "*" if self.chance(0.7) else names(self.some_of(table.columns, 4))
        return ", ".join(self.selector(as_json) for _ in range(count))

    def grouping(self) -> str:
        table = self.table
        if self.strays():
            return names(self.some_of(table.columns, 2))
        columns = table.key[: self.rng.randint(len(table.partition), len(table.key))]
        terms, last = [column.name for column in columns], columns[-1]
        if last in table.clustering and last.type.kind in ("timestamp", "timeuuid", "date", "time"):
            terms[-1] = self.one_of([last.name, f"floor({last.name}, {self.one_of(['1h', '2d', '1mo'])})"])
        return ", ".join(terms[len(table.partition) if self.chance(0.15) else 0 :] or terms)

    def ordering(self) -> str:
        clustering, reverse = self.table.clustering, self.chance(0.7)
        columns = clustering[: self.rng.randint(1, len(clustering))]
        if self.strays():
            columns = self.some_of(self.table.columns, 2)
        return ", ".join(f"{c.name} {'DESC' if c.descending ^ reverse ^ self.strays() else 'ASC'}" for c in columns)

    def limit(self) -> str:
        return self.number(self.one_of([0, -1]) if self.strays() else self.one_of([1, 1, 2, 3, 5, 10]))

    def garble(self, cql: str) -> str:
        """Leaves out a keyword or an operator."""
        words = cql.split(" ")
        places = [at for at, word in enumerate(words) if word in ("FROM", "WHERE", "AND", "BY", "IN", "=")]
        del words[self.one_of(places)]
        return " ".join(words)
