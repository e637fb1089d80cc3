"""The steps of a script, and their text in the format of query/tests/scripts."""

import enum
import json
from typing import Literal, NamedTuple

Bound = bytes | None | Literal["unset"]
UNSET: Bound = "unset"

# TTLs are multiples of this, so that rounding up what `ttl()` gives undoes the time that has passed.
TTL_STEP = 10_000  # seconds


class Statement(NamedTuple):
    cql: str
    # The tables whose contents it reads or changes.
    tables: tuple[str, ...] = ()
    # If there are any, the statement is prepared first.
    values: tuple[Bound, ...] = ()
    page_size: int | None = None

    @property
    def is_query(self) -> bool:
        return self.cql.startswith("SELECT")


class Upkeep(enum.Enum):
    """What is done to Gyre between statements, and must not change any answer."""

    FLUSH = "flush"
    COMPACT = "compact"
    # Of three nodes, the one that is down comes back without its hints, and the next goes down.
    CHANGEOVER = "changeover"


Step = Statement | Upkeep


class Script(NamedTuple):
    keyspace: str
    steps: list[Step]

    def statements(self) -> list[Statement]:
        return [step for step in self.steps if isinstance(step, Statement)]


def render(step: Step, fails: bool = False) -> str:
    if isinstance(step, Upkeep):
        return f"# {step.value}"
    mark = "!" if fails else ""
    paging = f"# page size {step.page_size}\n" if step.page_size else ""
    if not step.values:
        return f"{paging}{mark}> {step.cql}"
    values = (f'"raw:{value.hex()}"' if isinstance(value, bytes) else value or "null" for value in step.values)
    return f"{paging}prepare {json.dumps(step.cql, ensure_ascii=False)}\n{mark}execute {' '.join(values)}"
