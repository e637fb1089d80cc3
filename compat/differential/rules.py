"""The differences that docs/compatibility.md lists, each as a narrow test. Its name is what it is counted as."""

import math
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


def differ_in_rows(cassandra: Answer, gyre: Answer) -> bool:
    return cassandra.error is gyre.error is None and cassandra.cells != gyre.cells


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
    is_computed_from = re.search(r"CAST\(c\d+ AS|\bc\d+(\.f|\[)", statement.cql)
    mismatches = (
        "^Invalid call to function",
        "^Type error: c",
        "operation is not supported between",
        "^Cannot infer type",
    )
    return runs(gyre) and (
        (is_computed_from and refused(cassandra, *mismatches))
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
        and not any(re.search(r" IF .*\bv\d|[ (]c\d+[ ,)].*IF (NOT )?EXISTS", part) for part in conditional)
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
    has_empty_in = "IN ()" in statement.cql or ("IN ?" in statement.cql and bytes(4) in statement.values)
    return found_nothing and (
        refused(gyre, "^ORDER BY over several partitions", "^a partition key cannot be empty", "cannot be null$")
        or (has_empty_in and refused(gyre, "^bad value for", "cannot be left unset$"))
    )


@among(FOR_ANSWERS)
def a_mistake_after_a_condition_that_failed(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    mistakes = (
        "can be compared with null only",
        "cannot be left unset",
        "cannot be null",
        "^a TTL must",
        "^changing columns needs the whole",
        "^bad value for",
    )
    return did_not_apply(cassandra) and refused(gyre, *mistakes)


@among(FOR_ANSWERS)
def cassandra_fails_within_on_a_null_bound(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    has_failed = cassandra.error == READ_FAILURE or crashed(cassandra, "NullPointerException")
    return runs(gyre) and has_failed and has_null_bound(statement)


@among(FOR_ANSWERS)
def cassandra_fails_within_on_grouping_by_floor(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    return runs(gyre) and cassandra.error == READ_FAILURE and re.search(r"GROUP BY .*floor\(", statement.cql)


@among(FOR_ANSWERS)
def cassandra_finds_deleted_elements_of_a_static_collection(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    if not (re.match(r"SELECT .*\bs\d+( CONTAINS|\[.*\] =)", statement.cql) and differ_in_rows(cassandra, gyre)):
        return False
    surplus = len(cassandra.rows()) - len(gyre.rows())
    if re.search(r"\bp\d+ (=|IN)", statement.cql) and surplus >= (not re.search("LIMIT|" + AGGREGATE, statement.cql)):
        return True
    # A scan drops them again, but only after it has counted them against its limit.
    return surplus < 0 and "LIMIT" in statement.cql


@among(FOR_ANSWERS)
def cassandra_misreads_bounds_of_two_lengths_after_in(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    lengths = {
        columns.count(",") for columns in re.findall(r"\b(?:AND|WHERE) \(?(c\d+(?:, c\d+)*)\)? [<>]", statement.cql)
    }
    has_failed = runs(gyre) and crashed(cassandra, "NoSuchElementException")
    return (
        len(lengths) > 1
        and re.search(r"\bc\d+\)? IN", statement.cql)
        and (has_failed or differ_in_rows(cassandra, gyre))
    )


@among(FOR_ANSWERS)
def cassandra_mixes_up_a_tuple_column_and_a_tuple_of_columns(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    is_such = re.search(r"\((c\d+)\) [<>]=? \(\(", statement.cql) and re.search(r"\bc\d+ [<>]=? \(", statement.cql)
    return (
        runs(gyre)
        and is_such
        and (crashed(cassandra, "IndexOutOfBounds") or refused(cassandra, "^Invalid null value in"))
    )


@among(FOR_ANSWERS)
def the_least_token_as_a_bound_beside_a_key(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    has_least = str(-(2**63)) in statement.cql or b"\x80" + bytes(7) in statement.values
    is_such = has_least and re.search(r"token\(.*\) <", statement.cql) and re.search(r"\bp\d+ (=|IN)", statement.cql)
    return is_such and differ_in_rows(cassandra, gyre) and not cassandra.cells


@among(FOR_ANSWERS)
def cassandra_misses_a_value_from_before_a_field_was_added(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    """In a frozen collection it looks for the very bytes, and the older value has no null at its end."""
    ends_in_null = re.search(r"CONTAINS (KEY )?\{f.*: null\}", statement.cql) or (
        "CONTAINS ?" in statement.cql
        and any(isinstance(value, bytes) and value[4:].endswith(b"\xff" * 4) for value in statement.values)
    )
    return ends_in_null and differ_in_rows(cassandra, gyre) and len(cassandra.rows()) < len(gyre.rows())


@among(FOR_ANSWERS)
def cassandra_fails_within_on_testing_a_field_added_later(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return runs(gyre) and re.search(r" IF .*\.f\d", statement.cql) and crashed(cassandra, "ArrayIndexOutOfBounds")


@among(FOR_ANSWERS)
def cassandra_fails_within_on_appending_an_unset_list(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_such = "unset" in statement.values and re.search(r"\+=? \?|\? \+", statement.cql)
    return runs(gyre) and is_such and crashed(cassandra, "ClassCastException")


@among(FOR_ANSWERS)
def cassandra_did_not_read_the_list_that_it_was_to_change(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    return runs(gyre) and unread_columns(statement) and refused(cassandra, "^Attempted to .* a list which is null")


@among(FOR_ANSWERS)
def cassandra_blanks_a_map_of_which_two_parts_are_selected(
    statement: Statement, cassandra: Answer, gyre: Answer
) -> object:
    bases = re.findall(r"\b([sv]\d+)\[", statement.cql.partition(" FROM ")[0])
    is_such = statement.is_query and len(set(bases)) < len(bases) and differ_in_rows(cassandra, gyre)
    return is_such and len(cassandra.rows()) == len(gyre.rows()) and len(cassandra.cells) < len(gyre.cells)


@among(FOR_ANSWERS)
def an_unset_element_to_delete_from_a_set(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_such = statement.cql.startswith(("DELETE", "BEGIN")) and "[?]" in statement.cql
    return runs(cassandra) and is_such and refused(gyre, r"^value\(\w+\) needs a value")


@among(FOR_ANSWERS)
def the_least_of_durations_as_json(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    is_such = re.search(r"(min|max)\(to_json", statement.cql) and differ_in_rows(cassandra, gyre)
    return is_such and all(
        theirs == b'""' for rows in zip(cassandra.rows(), gyre.rows()) for theirs, ours in zip(*rows) if theirs != ours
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
def an_integer_column_for_a_time(statement: Statement, cassandra: Answer, gyre: Answer) -> object:
    if runs(gyre) and re.search(r"to_?timestamp\(\w+\)", statement.cql):
        return refused(cassandra, "^Invalid call to function to_?timestamp")
    return runs(cassandra) and refused(
        gyre,
        "has type (big)?int, but timestamp is",
        "type (big)?int, which cannot be cast to (date|timestamp)",
        "type timestamp, which cannot be cast to bigint",
        r"for (big)?int [-+] duration",
        r"^the type of \(system.to_?unix_?timestamp",
    )


@among(FOR_ANSWERS)
def a_small_number_for_a_time_in_json(_: Statement, cassandra: Answer, gyre: Answer) -> object:
    return gyre.error is None and refused(cassandra, "of a (timestamp|date|time) value, but got a Integer")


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
        return spec._replace(name=re.sub(r"cast\(| as \w+\)", "", spec.name))

    return bare(cassandra) == bare(gyre) and "cast(c" in cassandra.name and len(cassandra.name) > len(gyre.name)


@among(FOR_SPECS)
def timestamp_of_a_batch_is_in_no_table(cassandra: Spec, gyre: Spec) -> object:
    return cassandra == gyre._replace(keyspace="[batch]", table="[batch]")


@among(FOR_SPECS)
def a_long_name_of_a_marker_is_cut_short(cassandra: Spec, gyre: Spec) -> object:
    return (
        gyre.name.endswith("…)")
        and cassandra.name.startswith(gyre.name[:-2])
        and cassandra._replace(name=gyre.name) == gyre
    )


@among(FOR_VALUES)
def an_idle_cast_of_a_descending_column_is_in_a_name_of_json(pair: Pair) -> object:
    theirs, ours = (re.sub(r"cast\((c\d+) as \w+\)", r"\1", repr(names)) for names in pair[1:])
    return pair.selector == NAMES and theirs == ours


@among(FOR_VALUES)
def cassandra_rounds_a_timeuuid_before_1970_up(pair: Pair) -> object:
    is_such = "max_timeuuid" in pair.selector and str(pair.gyre).startswith("1969")
    return is_such and pair.cassandra == pair.gyre.replace(".000Z", ".001Z")


@among(FOR_VALUES)
def the_last_bit_of_exp_or_log(pair: Pair) -> object:
    is_such = re.match("exp|log", pair.selector) and isinstance(pair.cassandra, float) and isinstance(pair.gyre, float)
    return is_such and abs(pair.cassandra - pair.gyre) <= math.ulp(pair.gyre)


@among(FOR_VALUES)
def the_sign_of_nan(pair: Pair) -> object:
    return repr(pair.cassandra) == repr(pair.gyre) == "nan"


@among(FOR_VALUES)
def trailing_zeros_of_a_whole_logarithm(pair: Pair) -> object:
    # In JSON, one without them reads as an integer.
    return "log10(" in pair.selector and isinstance(pair.cassandra, Decimal) and pair.cassandra == pair.gyre


@among(FOR_VALUES)
def java_17_gives_a_large_double_spare_digits_as_a_decimal(pair: Pair) -> object:
    theirs, ours = pair.cassandra, pair.gyre
    is_such = isinstance(theirs, Decimal) and isinstance(ours, Decimal) and "AS double" in pair.selector
    return is_such and abs(ours) > 2**53 and float(theirs) == float(ours)


@among(FOR_VALUES)
def a_field_added_later_is_null_or_left_out(pair: Pair) -> object:
    return isinstance(pair.gyre, list | tuple) and repr(pair.cassandra) == repr(pair.gyre)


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
