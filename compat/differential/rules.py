"""The differences that docs/compatibility.md lists, each as a narrow test. Its name is what it is counted as."""

import re
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from .client import Answer
from .script import Statement
from .wire import TIMEUUID, Spec

INTERNAL, READ_FAILURE, FUNCTION_FAILURE, INVALID = 0x0000, 0x1300, 0x1400, 0x2200
AGGREGATE = r"\b(count|min|max|sum|avg)\("
# Stands for a selector where the values are the names in a row of JSON.
NAMES = "names"


class Pair(NamedTuple):
    """Two values that differ, and the selector that they come from."""

    selector: str
    cassandra: Any
    gyre: Any


# Each is given Cassandra's first, then Gyre's.
FOR_ANSWERS: list[Callable[[Statement, Answer, Answer], object]] = []
FOR_SPECS: list[Callable[[Spec, Spec], object]] = []
FOR_ROUTING: list[Callable[[Statement], object]] = []
# For the words of two values' texts that differ, the rest being the same.
FOR_WORDS: list[Callable[[str, str], object]] = []
FOR_VALUES: list[Callable[[Pair], object]] = []

Rule = TypeVar("Rule")


def among(rules: list[Rule]) -> Callable[[Rule], None]:
    return rules.append


def refused(answer: Answer, *patterns: str) -> bool:
    return answer.error == INVALID and any(re.search(pattern, answer.message) for pattern in patterns)


def runs(answer: Answer) -> bool:
    """The statement was accepted, although some value may then have made a function fail."""
    return answer.error in (None, FUNCTION_FAILURE)


def has_null_bound(statement: Statement) -> bool:
    return bool(re.search(r"\bc\d+ [<>]=? " + ("(null|[?])" if None in statement.values else "null"), statement.cql))


def did_not_apply(answer: Answer) -> bool:
    return bool(answer.columns) and answer.columns[0].name == "[applied]" and not answer.took_effect


def crashed(answer: Answer, exception: str) -> bool:
    return answer.error == INTERNAL and exception in answer.message


@among(FOR_ANSWERS)
def cassandra_fails_within_on_what_gyre_refuses(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return cassandra.error in (INTERNAL, READ_FAILURE) and gyre.error == INVALID


@among(FOR_ANSWERS)
def cassandra_fails_within_on_the_stamp_of_an_element_by_marker(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    is_such = re.search(r"(ttl|writetime)\(\w+\[", statement.cql) and statement.values
    return runs(gyre) and is_such and crashed(cassandra, "ClassCastException")


@among(FOR_ANSWERS)
def cassandra_fails_within_on_stamps_as_json(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    return (
        runs(gyre) and re.match("SELECT JSON .*writetime", statement.cql) and crashed(cassandra, "NullPointerException")
    )


@among(FOR_ANSWERS)
def cassandra_fails_within_when_groups_end_in_a_deleted_range(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return runs(gyre) and cassandra.error == READ_FAILURE and re.search("GROUP BY .* LIMIT", statement.cql)


@among(FOR_ANSWERS)
def cassandra_does_not_know_the_type_of_a_descending_column(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    is_cast = re.search(r"CAST\(c\d+ AS", statement.cql) and refused(
        cassandra, "^Invalid call to function system.cast_as"
    )
    return runs(gyre) and (
        is_cast
        or refused(
            cassandra,
            r"^Cannot use CONTAINS.* column c\d",
            r"but found argument c\d",
            r"^Cannot infer type of argument c\d",
        )
    )


@among(FOR_ANSWERS)
def cassandra_fails_within_on_a_deleted_static_element(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    return runs(gyre) and cassandra.error == READ_FAILURE and re.search(r"\bs\d+( CONTAINS|\[)", statement.cql)


@among(FOR_ANSWERS)
def the_row_shown_with_a_failed_static_condition(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    def statics(answer: Answer) -> dict[str, bytes]:
        cells = zip(answer.columns, answer.rows()[0])
        return {column.name: value for column, value in cells if column.name[0] == "s" and value is not None}

    conditional = [part for part in statement.cql.split("; ") if " IF " in part]
    return (
        did_not_apply(cassandra)
        and did_not_apply(gyre)
        and cassandra.cells != gyre.cells
        and not any(re.search(r" IF .*\bv\d|\bc\d.* IF (NOT )?EXISTS", part) for part in conditional)
        and any(column.name[0] == "s" for column in cassandra.columns + gyre.columns)
        and statics(cassandra) == statics(gyre)
    )


@among(FOR_ANSWERS)
def a_tuple_of_columns_as_an_argument(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return runs(gyre) and refused(cassandra, r"^Type error: \(.*\) cannot be passed as argument 0")


@among(FOR_ANSWERS)
def order_by_over_partitions_within_one_page(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return runs(gyre) and refused(cassandra, "^Cannot page queries with both ORDER BY and a IN")


@among(FOR_ANSWERS)
def a_mistake_in_a_query_that_finds_nothing(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_total = re.search(AGGREGATE, statement.cql) and len(cassandra.rows()) == 1
    found_nothing = statement.is_query and cassandra.error is None and (is_total or not cassandra.cells)
    return found_nothing and refused(
        gyre, "^ORDER BY over several partitions", "^a partition key cannot be empty", "cannot be null$"
    )


@among(FOR_ANSWERS)
def a_mistake_after_a_condition_that_failed(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    mistakes = (
        "can be compared with null only",
        "cannot be left unset",
        "cannot be null",
        "^a TTL must",
        "^bad value for",
    )
    return did_not_apply(cassandra) and refused(gyre, *mistakes)


@among(FOR_ANSWERS)
def cassandra_fails_within_on_a_null_bound(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    has_failed = cassandra.error == READ_FAILURE or crashed(cassandra, "NullPointerException")
    return runs(gyre) and has_failed and has_null_bound(statement)


@among(FOR_ANSWERS)
def cassandra_fails_within_on_a_floor_that_gyre_never_reaches(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return (
        gyre.error is None
        and not gyre.cells
        and cassandra.error == READ_FAILURE
        and re.search(r"GROUP BY .*floor\(", statement.cql)
    )


@among(FOR_ANSWERS)
def cassandra_finds_deleted_elements_of_a_static_collection(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return (
        statement.is_query
        and re.search(r"\bs\d+ CONTAINS", statement.cql)
        and re.search(r"\bp\d+ (=|IN)", statement.cql)
        and cassandra.error is gyre.error is None
        and cassandra.cells != gyre.cells
        and len(cassandra.rows()) >= len(gyre.rows()) + (not re.search(r"LIMIT|" + AGGREGATE, statement.cql))
    )


@among(FOR_ANSWERS)
def null_among_the_values_of_a_filter(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_filter = " IN (" in statement.cql and statement.cql.endswith("ALLOW FILTERING")
    return (
        runs(cassandra) and is_filter and refused(gyre, "^WHERE cannot compare .* with null", "cannot be left unset$")
    )


@among(FOR_ANSWERS)
def a_number_for_a_tuple(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return runs(cassandra) and refused(gyre, ": (7|1.5|true|1h) does not fit type (tuple|vector)")


@among(FOR_ANSWERS)
def an_integer_column_for_a_time(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    patterns = (
        "has type (big)?int, but timestamp is",
        "type (big)?int, which cannot be cast to (date|timestamp)",
        r"for (big)?int [-+] duration",
    )
    return runs(cassandra) and refused(gyre, *patterns)


@among(FOR_ANSWERS)
def a_small_number_as_a_timestamp_in_json(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and refused(cassandra, "of a timestamp value, but got a Integer")


@among(FOR_ANSWERS)
def dropping_a_user_defined_column_that_is_not_frozen(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and refused(cassandra, "^Cannot drop non-frozen column")


@among(FOR_ROUTING)
def routing_of_a_statement_that_may_reach_several_partitions(statement: Statement) -> object:
    return re.search(r"^BEGIN|\bp\d+ (IN \(|[<>])", statement.cql)


@among(FOR_SPECS)
def fields_in_a_label_are_in_hash_order(cassandra: Spec, gyre: Spec) -> object:
    return (
        re.search(r"\{f\d+:", gyre.name)
        and cassandra._replace(name=gyre.name) == gyre
        and sorted(cassandra.name) == sorted(gyre.name)
    )


@among(FOR_SPECS)
def extreme_of_timeuuids_has_a_custom_type(cassandra: Spec, gyre: Spec) -> object:
    is_legacy = cassandra.type.names == ("org.apache.cassandra.db.marshal.LegacyTimeUUIDType",)
    return is_legacy and gyre.type.code == TIMEUUID and cassandra._replace(type=gyre.type) == gyre


@among(FOR_SPECS)
def an_idle_cast_of_a_descending_column_is_in_its_label(cassandra: Spec, gyre: Spec) -> object:
    def bare(spec: Spec) -> Spec:
        return spec._replace(name=re.sub(r"cast\((c\d+) as \w+\)", r"\1", spec.name))

    return bare(cassandra) == bare(gyre) and len(cassandra.name) > len(gyre.name)


@among(FOR_SPECS)
def timestamp_of_a_batch_is_in_no_table(cassandra: Spec, gyre: Spec) -> object:
    return cassandra == gyre._replace(keyspace="[batch]", table="[batch]")


@among(FOR_VALUES)
def a_field_added_later_is_null_or_left_out(pair: Pair) -> object:
    return repr(pair.cassandra) == repr(pair.gyre)


@among(FOR_VALUES)
def fields_in_a_name_of_json_are_in_hash_order(pair: Pair) -> object:
    return (
        pair.selector == NAMES
        and re.search(r"\{f\d+:", repr(pair.gyre))
        and [*map(sorted, pair.cassandra)] == [*map(sorted, pair.gyre)]
    )


@among(FOR_WORDS)
def zero_duration_in_json(cassandra: str, gyre: str) -> object:
    return (cassandra, gyre) == ("", "0s")


@among(FOR_WORDS)
def a_date_before_the_year_0_as_text(cassandra: str, gyre: str) -> object:
    return (cassandra, gyre) == ("-5877641-06-30", "7")


@among(FOR_WORDS)
def java_17_prints_a_large_float_with_spare_digits(cassandra: str, gyre: str) -> object:
    if not all(re.fullmatch(r"-?\d+(\.\d+)?(E\+?\d+)?", word) for word in (cassandra, gyre)):
        return False
    theirs, ours = Decimal(cassandra).normalize(), Decimal(gyre).normalize()
    digits = len(theirs.as_tuple().digits)
    layout = ">f" if digits <= 9 and abs(theirs) < 1e38 else ">d"
    is_longer = abs(theirs) >= 1e7 and len(ours.as_tuple().digits) <= digits <= 18 and theirs != ours
    return is_longer and struct.pack(layout, theirs) == struct.pack(layout, ours)


def unread_columns(statement: Statement) -> set[str]:
    """The columns that a write changes by what they hold, in a row that Cassandra does not read, since all its
    conditions are on static columns. Its answer is the same, but a later one will differ."""
    columns = set()
    for part in statement.cql.split("; "):
        changes, _, conditions = part.partition(" IF ")
        if conditions and not re.search(r"\bv\d|EXISTS", conditions):
            columns.update(re.findall(r"\b(v\d+)(?:\[| = \1 [-+])", changes))
    return columns
