"""The differences that docs/compatibility.md lists, each as a narrow test. Its name is what it is counted as."""

import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .client import Answer
from .script import Statement
from .wire import TIMEUUID, Spec

INTERNAL, READ_FAILURE, FUNCTION_FAILURE, INVALID = 0x0000, 0x1300, 0x1400, 0x2200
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
FOR_VALUES: list[Callable[[Pair], object]] = []

Rule = TypeVar("Rule")


def among(rules: list[Rule]) -> Callable[[Rule], None]:
    return rules.append


def refused(answer: Answer, *patterns: str) -> bool:
    return answer.error == INVALID and any(re.search(pattern, answer.message) for pattern in patterns)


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
    return (
        gyre.error is None
        and is_such
        and crashed(cassandra, "cannot be cast to class org.apache.cassandra.cql3.Term$Terminal")
    )


@among(FOR_ANSWERS)
def cassandra_fails_within_on_stamps_as_json(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    return (
        gyre.error is None
        and re.match("SELECT JSON .*writetime", statement.cql)
        and crashed(cassandra, '"value" is null')
    )


@among(FOR_ANSWERS)
def cassandra_fails_within_when_groups_end_in_a_deleted_range(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return gyre.error is None and cassandra.error == READ_FAILURE and re.search("GROUP BY .* LIMIT", statement.cql)


@among(FOR_ANSWERS)
def cassandra_does_not_know_the_type_of_a_descending_column(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    is_cast = re.search(r"CAST\(c\d+ AS", statement.cql) and refused(
        cassandra, "^Invalid call to function system.cast_as"
    )
    return gyre.error is None and (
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
    return gyre.error is None and cassandra.error == READ_FAILURE and re.search(r"\bs\d+( CONTAINS|\[)", statement.cql)


@among(FOR_ANSWERS)
def cassandra_fails_within_on_a_null_bound_beside_a_tuple(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and crashed(cassandra, '"terminal" is null')


@among(FOR_ANSWERS)
def null_among_the_values_of_a_filter(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    return cassandra.error is None and " IN (" in statement.cql and refused(gyre, "^WHERE cannot compare .* with null")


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
def cassandra_fails_within_on_a_null_bound_in_a_scan(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    has_null = re.search(r"\bc\d+ [<>]=? (null|\?)", statement.cql) and (
        None in statement.values or " null" in statement.cql
    )
    return gyre.error is None and cassandra.error == READ_FAILURE and has_null


@among(FOR_ANSWERS)
def a_tuple_of_columns_as_an_argument(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and refused(cassandra, r"^Type error: \(.*\) cannot be passed as argument 0")


@among(FOR_ANSWERS)
def order_by_over_partitions_within_one_page(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and refused(cassandra, "^Cannot page queries with both ORDER BY and a IN")


@among(FOR_ANSWERS)
def a_mistake_in_a_query_that_finds_nothing(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_total = re.search(r"\b(count|min|max|sum|avg)\(", statement.cql) and len(cassandra.rows()) == 1
    found_nothing = statement.is_query and cassandra.error is None and (is_total or not cassandra.cells)
    return found_nothing and refused(
        gyre, "^ORDER BY over several partitions", "^a partition key cannot be empty", "cannot be null$"
    )


@among(FOR_ANSWERS)
def a_mistake_after_a_condition_that_failed(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    mistakes = "can be compared with null only", "cannot be left unset", "cannot be null", "^a TTL must"
    return did_not_apply(cassandra) and refused(gyre, *mistakes)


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


@among(FOR_ROUTING)
def routing_of_a_statement_that_may_reach_several_partitions(statement: Statement) -> object:
    return re.search(r"^BEGIN|\bp\d+ (IN \([^)]*,|[<>])", statement.cql)


@among(FOR_VALUES)
def a_field_added_later_is_null_or_left_out(pair: Pair) -> object:
    return repr(pair.cassandra) == repr(pair.gyre)


@among(FOR_VALUES)
def zero_duration_in_json(pair: Pair) -> object:
    return re.sub(r"(?<=['\"])0s(?=\\*['\"])", "", repr(pair.gyre)) == repr(pair.cassandra)


@among(FOR_VALUES)
def java_17_prints_a_large_float_with_a_spare_digit(pair: Pair) -> object:
    def reread(value: object, layout: str) -> str:
        return re.sub(
            r"\d(\.\d*)?E\+?\d+|\d{9,}", lambda number: struct.pack(layout, float(number[0])).hex(), repr(value)
        )

    # Nine digits are the most that a float is printed with.
    layouts = [">d"] if re.search(r"\d{10}", repr(pair.gyre)) else [">d", ">f"]
    is_printed = "E" in repr(pair.cassandra) + repr(pair.gyre) and len(repr(pair.cassandra)) > len(repr(pair.gyre))
    return is_printed and any(reread(pair.cassandra, layout) == reread(pair.gyre, layout) for layout in layouts)


@among(FOR_VALUES)
def fields_in_a_name_of_json_are_in_hash_order(pair: Pair) -> object:
    return (
        pair.selector == NAMES
        and re.search(r"\{f\d+:", repr(pair.gyre))
        and [*map(sorted, pair.cassandra)] == [*map(sorted, pair.gyre)]
    )
