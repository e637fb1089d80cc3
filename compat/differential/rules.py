"""The differences that docs/compatibility.md lists, each as a narrow test of a statement and its two answers."""

from collections.abc import Callable

from .client import Answer
from .script import Statement

Rule = Callable[[Statement, Answer, Answer], object]
RULES: list[Rule] = []


def rule(test: Rule) -> Rule:
    RULES.append(test)
    return test


def explain(statement: Statement, cassandra: Answer, gyre: Answer) -> str | None:
    return next((test.__name__.replace("_", " ") for test in RULES if test(statement, cassandra, gyre)), None)
