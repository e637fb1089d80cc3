"""Collections, user-defined types, static columns, filters and aggregates, through the Python driver."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cassandra import ConsistencyLevel, InvalidRequest
from cassandra.query import SimpleStatement
from nodes import wait_until


def test_nested_values_come_back_and_their_types_are_announced(session, three, connect):
    watcher = connect(three[1]).cluster
    session.execute("CREATE TYPE spot (x int, tags frozen<set<text>>)")
    session.execute("CREATE TABLE t (k int PRIMARY KEY, u spot, m map<text, frozen<spot>>, v vector<float, 2>)")
    insert = session.prepare("INSERT INTO t (k, u, m, v) VALUES (?, ?, ?, ?)")
    session.execute(insert, (1, (1, {"a"}), {"b": (2, None)}, [0.5, 2]))
    session.execute("ALTER TYPE spot ADD y int")
    session.execute("UPDATE t SET u.y = 3 WHERE k = 1")
    row = session.execute("SELECT u, m['b'], v FROM t").one()
    assert row == ((1, {"a"}, 3), (2, None, None), [0.5, 2])

    def fields():
        spot = watcher.metadata.keyspaces[session.keyspace].user_types.get("spot")
        return spot and spot.field_names

    wait_until(lambda: fields() == ["x", "tags", "y"], "the driver to hear of the new field")


def test_list_edits_read_first(session):
    session.execute("CREATE TABLE t (k int, c int, l list<int>, s list<int> STATIC, PRIMARY KEY (k, c))")
    session.execute("UPDATE t SET l = [1, 2, 1], s = [5, 6] WHERE k IN (1, 2) AND c = 1")
    session.execute("UPDATE t SET l = l - [1], s[1] = 7 WHERE k IN (1, 2) AND c = 1")
    assert session.execute("DELETE s[0] FROM t WHERE k = 2 IF s = [5, 7]").was_applied
    for condition in ("", "IF EXISTS"):
        with pytest.raises(InvalidRequest, match="none at index 1"):
            session.execute(f"UPDATE t SET l[1] = 0 WHERE k = 1 AND c = 1 {condition}")
    assert list(session.execute("SELECT l, s FROM t")) == [([2], [5, 7]), ([2], [7])]


def test_conditional_appends_are_in_the_order_of_agreement(session):
    session.execute("CREATE TABLE t (k int, c int, n int STATIC, l list<int>, PRIMARY KEY (k, c))")
    session.execute("INSERT INTO t (k, n) VALUES (1, 0)")
    append = session.prepare("UPDATE t SET n = ?, l = l + [?] WHERE k = 1 AND c = 1 IF n = ?")

    def race(_):
        seen = 0
        while seen < 40:
            result = session.execute(append, (seen + 1, seen, seen))
            seen = seen + 1 if result.was_applied else result.one().n

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, range(4)))
    assert session.execute("SELECT l FROM t").one().l == list(range(40))


def test_static_counters_add_up(session):
    session.execute("CREATE TABLE t (k int, c int, total counter STATIC, own counter, PRIMARY KEY (k, c))")
    for c in (1, 2, 1):
        session.execute(f"UPDATE t SET total += 1, own += 1 WHERE k = 1 AND c = {c}")
        session.execute("UPDATE t SET total += 10 WHERE k = 1")
    assert list(session.execute("SELECT total, own FROM t")) == [(33, 2), (33, 1)]


def test_scans_filter_and_group_what_replicas_hold_between_them(own_nodes, connect):
    """No replica that answers passes the filter alone (CASSANDRA-19018), and one holds a stale match."""
    first, second = own_nodes.add(2)
    session = connect(first)
    session.execute("CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}")
    session.execute("CREATE TABLE ks.t (k int, c int, s int STATIC, a int, b int, PRIMARY KEY (k, c))")
    session.execute("UPDATE ks.t SET a = 1, b = 2 WHERE k = 9 AND c = 1")
    session.execute("UPDATE ks.t SET s = 1 WHERE k = 8")

    def write_alone(node, other, *statements):
        other.kill()
        wait_until(lambda: not node.sees(other), "the other node to be missed")
        alone = connect(node)
        for cql in statements:
            alone.execute(SimpleStatement(cql, consistency_level=ConsistencyLevel.ONE))
        node.admin("hints", "--drop")
        other.restart()
        wait_until(lambda: node.sees(other) and other.sees(node), "the nodes to see each other")

    rows = "WHERE k IN (1, 2, 3) AND c IN (1, 2, 3)"
    write_alone(first, second, f"UPDATE ks.t SET a = 1 {rows}", "UPDATE ks.t SET a = 0 WHERE k = 9 AND c = 1")
    write_alone(second, first, f"UPDATE ks.t SET b = 2 {rows}")

    session = connect(first)

    def paged(cql):
        return sorted(session.execute(SimpleStatement(cql, fetch_size=2)))

    grouped = "SELECT k, sum(c) FROM ks.t WHERE c IN (1, 3) AND a = 1 AND b = 2 GROUP BY k ALLOW FILTERING"
    assert paged(grouped) == [(1, 4), (2, 4), (3, 4)]
    assert paged("SELECT DISTINCT k FROM ks.t") == [(1,), (2,), (3,), (8,), (9,)]


def test_a_read_through_many_deleted_rows_is_warned_of(session):
    session.execute("CREATE TABLE t (k int, c int, PRIMARY KEY (k, c))")
    session.execute("INSERT INTO t (k, c) VALUES (1, 5000)")
    assert session.execute("SELECT c FROM t WHERE k = 1").response_future.warnings is None
    session.execute(f"DELETE FROM t WHERE k = 1 AND c IN {tuple(range(1200))}")
    result = session.execute("SELECT c FROM t WHERE k = 1", trace=True)
    assert list(result) == [(5000,)] and "read 1200 deleted or expired rows" in result.response_future.warnings[0]


def test_a_request_of_more_parts_than_memory_allows_is_refused(session):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, l list<int>, v text)")
    many = [1] * 150_000
    for cql, values in [
        (f"INSERT INTO t (k, l) VALUES (1, {many})", None),
        (f"""INSERT INTO t JSON '{{"k": 1, "l": {many}}}'""", None),
        (session.prepare("INSERT INTO t JSON ?"), [f'{{"k": 1, "l": {many}}}']),
        (session.prepare("INSERT INTO t (k, l) VALUES (1, ?)"), [many]),
    ]:
        with pytest.raises(InvalidRequest, match="terms and elements"):
            session.execute(cql, values)
    session.execute(f"INSERT INTO t (k, v) VALUES (1, '{many}')")
    assert session.execute("SELECT l, v FROM t").one() == (None, str(many))
