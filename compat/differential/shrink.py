"""Cuts a script down to the few steps that a difference needs, and writes it as a golden script."""

from collections import Counter
from collections.abc import Callable

from .client import Answer
from .compare import Difference, compare
from .script import Script, Statement, Step, Upkeep, render
from .targets import Target


def fewest(steps: list[Step], suffice: Callable[[list[Step]], bool]) -> list[Step]:
    """Leaves out ever smaller runs of steps, for as long as the rest suffice."""
    size = len(steps)
    while size > 0:
        start = 0
        while start < len(steps):
            rest = steps[:start] + steps[start + size :]
            if suffice(rest):
                steps = rest
            else:
                start += size
        size = (size + 1) // 2 if size > 1 else 0
    return steps


def shrink(script: Script, found: Difference, reference: Target, tested: Target) -> tuple[Script, Difference]:
    places = [place for place, step in enumerate(script.steps) if isinstance(step, Statement)]
    last = found.statement

    def suffice(steps: list[Step]) -> bool:
        nonlocal found
        trial = Script(script.keyspace, [*steps, last])
        for difference in compare(trial, reference.run([trial])[0], tested.run([trial])[0], Counter()):
            if difference.statement is last and difference.aspect == found.aspect:
                found = difference
                return True
        return False

    def matters(step: Step) -> bool:
        if isinstance(step, Upkeep) or not step.tables:
            return True
        return not step.is_query and not set(step.tables).isdisjoint(last.tables)

    steps = script.steps[: places[found.position]]
    if suffice(likely := list(filter(matters, steps))):
        steps = likely
    return Script(script.keyspace, [*fewest(steps, suffice), last]), found


def describe(answer: Answer) -> list[str]:
    if answer.error is not None:
        return [f"Error: [{answer.error:04x}] {answer.message}"]
    variables = [f"binds {' | '.join(spec.name for spec in answer.variables[0])}"] if answer.variables else []
    rows = (" | ".join("null" if value is None else f"0x{value.hex()}" for value in row) for row in answer.rows())
    return [*variables, " | ".join(column.name for column in answer.columns), *(f"  {row}" for row in rows)]


def golden(script: Script, difference: Difference) -> str:
    """The answers are in comments. Once Gyre gives the expected one, `UPDATE_GOLDENFILES=1` records it."""
    lines = [f"# In {script.keyspace}, these differ: {difference.aspect}."]
    for name, answer in (("Expected", difference.expected), ("Got", difference.actual)):
        lines += [f"# {name}:", *(f"#   {line}" for text in describe(answer) for line in text.splitlines())]
    lines += map(render, script.steps[:-1])
    return "\n".join([*lines, render(script.steps[-1], difference.expected.error is not None), "---", "ok", ""])


def report(name: str, difference: Difference, sides: tuple[str, str]) -> None:
    print(f"{name}: {difference.aspect}\n{render(difference.statement)}")
    for side, answer in zip(sides, (difference.expected, difference.actual)):
        print(f"{side}:", "\n".join(describe(answer)[:6]))
