"""Traces, and what they show of where a query runs; estimates of size."""

import contextlib
import http.client
import json

import pytest
from cassandra import ConsistencyLevel, InvalidRequest
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import BatchStatement
from nodes import PATIENCE, wait_until


def activities(result):
    return [event.description for event in result.get_query_trace().events]


def load(session, table, keys, rows):
    insert = session.prepare(f"INSERT INTO {table} (k, c, v) VALUES (?, ?, ?)")
    for k in range(keys):
        batch = BatchStatement()
        batch.add_all([insert] * rows, [(k, c, (k * rows + c) / 7) for c in range(rows)])
        session.execute(batch)


@pytest.mark.parametrize("version", [4, 5])
def test_a_trace_tells_what_a_request_did_and_any_node_has_it(session, three, connect, version):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    session = connect(three[0], session.keyspace, protocol_version=version)
    insert = "INSERT INTO t (k, v) VALUES (?, ?)"
    trace = session.execute(session.prepare(insert), (1, "private"), trace=True).get_query_trace()
    assert (trace.parameters["query"], trace.parameters["consistency_level"]) == (insert, "QUORUM")
    assert trace.coordinator in [node.address for node in three] and trace.client.startswith("127.")
    events = [event.description for event in trace.events]
    assert sum("has synced the write" in event for event in events) == 2 and events[-1] == "Done"
    elapsed = [event.source_elapsed for event in trace.events]
    assert elapsed == sorted(elapsed) and elapsed[-1] <= trace.duration
    assert "private" not in str(events) + str(trace.parameters)

    for host in session.cluster.metadata.all_hosts():
        found = session.execute("SELECT session_id FROM system_traces.sessions", host=host)
        assert trace.trace_id in [row.session_id for row in found]
        count = f"SELECT count(*) FROM system_traces.events WHERE session_id = {trace.trace_id}"
        assert session.execute(count, host=host).one().count == len(events)

    assert any("own replica" in event for event in activities(session.execute("SELECT * FROM t", trace=True)))
    with pytest.raises(InvalidRequest, match="no column"):
        session.execute("SELECT nothing FROM t", trace=True)
    assert session.execute("SELECT * FROM t").get_query_trace() is None


def test_filters_and_aggregates_run_where_the_rows_are(own_nodes, connect):
    """On the rows of all replicas merged (CASSANDRA-8272, CASSANDRA-19018), from a node that holds none."""
    first, second = own_nodes.add(2)
    (router,) = own_nodes.add(1, "--weight=0")
    session = connect(first)
    session.execute("CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 2}")
    session.execute("CREATE TABLE ks.t (k int, c int, v double, a int, b int, PRIMARY KEY (k, c))")
    load(session, "ks.t", 40, 500)
    session.execute("UPDATE ks.t SET a = 1, b = 2 WHERE k IN (5, 25) AND c = 9")
    session.cluster.shutdown()

    def cql(node, statement, level="QUORUM"):
        with contextlib.closing(http.client.HTTPConnection(node.http, timeout=PATIENCE)) as connection:
            body = json.dumps({"query": statement, "consistency": level})
            connection.request("POST", "/v1/query", body, {"Content-Type": "application/json"})
            return json.load(connection.getresponse())["rows"]

    def write_alone(node, other, *statements):
        other.kill()
        wait_until(lambda: not node.sees(other), "the other node to be missed")
        for statement in statements:
            cql(node, statement, "ONE")
        node.admin("hints", "--drop")
        other.restart()
        wait_until(lambda: all(a.sees(b) for a in own_nodes for b in own_nodes), "the nodes to see each other")

    rows = "WHERE k IN (1, 2, 3, 4) AND c = 499"
    write_alone(first, second, f"UPDATE ks.t SET a = 1 {rows}", "UPDATE ks.t SET a = 0 WHERE k IN (5, 25) AND c = 9")
    write_alone(second, first, f"UPDATE ks.t SET b = 2 {rows}", "DELETE FROM ks.t WHERE k = 30 AND c < 100")

    found = cql(router, "SELECT k FROM ks.t WHERE a = 1 AND b = 2 ALLOW FILTERING")
    assert sorted(row["k"] for row in found) == [1, 2, 3, 4]
    assert cql(router, "SELECT count(*) FROM ks.t") == [{"count": "19900"}]
    for query in (
        "SELECT sum(v), avg(v), min(v), max(c), count(a) FROM ks.t",
        "SELECT k, sum(v) FROM ks.t GROUP BY k",
        "SELECT k, c FROM ks.t WHERE v > 2700 ALLOW FILTERING",
        "SELECT DISTINCT k FROM ks.t",
    ):
        assert cql(router, query) == cql(first, query)

    session = connect(router)
    host = session.cluster.metadata.get_host(router.address, own_nodes.port)
    events = activities(session.execute("SELECT sum(v) FROM ks.t", trace=True, host=host))
    assert any("handed it back" in event for event in events)
    assert sum(" sent " in event for event in events) <= 2, "only the first page may cross the network"


def test_size_estimates_add_up_over_the_nodes(session):
    session.execute("CREATE TABLE t (k int PRIMARY KEY, v text)")
    session.execute("CREATE TABLE t2 (k int PRIMARY KEY)")
    insert = session.prepare("INSERT INTO t (k, v) VALUES (?, ?)")
    insert.consistency_level = ConsistencyLevel.ALL
    execute_concurrent_with_args(session, insert, [(k, "x" * 500) for k in range(1000)])
    query = f"SELECT * FROM system.size_estimates WHERE keyspace_name = '{session.keyspace}' AND table_name = 't'"
    rows = [row for host in session.cluster.metadata.all_hosts() for row in session.execute(query, host=host)]
    assert sum(row.partitions_count for row in rows) == 1000
    assert all(400 < row.mean_partition_size < 1000 for row in rows if row.partitions_count)
    ranges = sorted((int(row.range_start), int(row.range_end)) for row in rows)
    assert [start for start, _ in ranges] + [2**63 - 1] == [-(2**63)] + [end for _, end in ranges]
