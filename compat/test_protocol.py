"""Requests as the Python driver sends them."""

import datetime
import random
import signal
import uuid
from decimal import Decimal

import pytest
from cassandra import (
    AlreadyExists,
    ConsistencyLevel,
    InvalidRequest,
    ReadTimeout,
    Unauthorized,
    Unavailable,
    WriteTimeout,
)
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.protocol import ConfigurationException, ProtocolHandler, SyntaxException
from cassandra.query import UNSET_VALUE, BatchStatement, BatchType, SimpleStatement
from cassandra.util import Date, Duration, Time
from nodes import wait_until

VALUES = [
    ("ascii", "plain"),
    ("bigint", -(2**63)),
    ("blob", b"\x00\xff"),
    ("boolean", True),
    ("date", Date("1969-12-31")),
    ("decimal", Decimal("-12345678901234567890.50")),
    ("double", 1e-300),
    ("duration", Duration(1, 2, 3)),
    ("float", 1.5),
    ("inet", "::1"),
    ("int", 2**31 - 1),
    ("smallint", -(2**15)),
    ("text", "it's 東京"),
    ("time", Time("23:59:59.999999999")),
    ("timestamp", datetime.datetime.fromisoformat("1960-02-29T12:00:00.123")),
    ("timeuuid", uuid.UUID("50554d6e-29bb-11e5-b345-feff819cdc9f")),
    ("tinyint", -128),
    ("uuid", uuid.UUID(int=7)),
    ("varint", -(10**40)),
    ("frozen<list<int>>", [2, 1, 2]),
    ("frozen<set<text>>", {"b", "a"}),
    ("frozen<map<int, frozen<list<text>>>>", {1: ["a"], -1: ["b", "c"]}),
    ("tuple<int, text>", (1, "a")),
]


def test_the_driver_steps_down_to_version_5(session):
    assert session.cluster.protocol_version == 5


def test_a_request_of_version_5_names_its_keyspace(session, three, connect):
    session.execute("CREATE TABLE t (k int PRIMARY KEY)")
    client, keyspace = connect(three[0]), session.keyspace
    client.execute(client.prepare("INSERT INTO t (k) VALUES (?)", keyspace=keyspace), (1,))
    batch = BatchStatement()
    batch.add("INSERT INTO t (k) VALUES (2)")
    batch.keyspace = keyspace
    client.execute(batch)
    assert client.execute(SimpleStatement("SELECT sum(k) FROM t", keyspace=keyspace)).one() == (3,)


def test_a_client_with_old_columns_is_told_the_new_ones(session):
    session.execute("CREATE TABLE t (k int PRIMARY KEY)")
    session.execute("INSERT INTO t (k) VALUES (1)")
    select = session.prepare("SELECT * FROM t")
    known, told = select.result_metadata_id, []

    class Listener(ProtocolHandler):
        @classmethod
        def decode_message(cls, *arguments):
            message = super().decode_message(*arguments)
            told.append(getattr(message, "result_metadata_id", None))
            return message

    session.client_protocol_handler = Listener
    for select.result_metadata_id in (known, b"outdated"):
        assert session.execute(select).one() == (1,)
    assert told == [None, known]


def test_every_type_comes_back_whether_bound_or_inlined(session):
    names = [f"c{number}" for number in range(len(VALUES))]
    definitions = ", ".join(f"{name} {cql_type}" for name, (cql_type, _) in zip(names, VALUES))
    session.execute(f"CREATE TABLE t (id int PRIMARY KEY, {definitions})")
    columns, values = ", ".join(names), [value for _, value in VALUES]
    session.execute(session.prepare(f"INSERT INTO t (id, {columns}) VALUES (1{', ?' * len(names)})"), values)
    session.encoder.mapping[tuple] = session.encoder.cql_encode_tuple
    session.encoder.mapping[Decimal] = str
    session.execute(f"INSERT INTO t (id, {columns}) VALUES (2{', %s' * len(names)})", values)
    assert [list(row) for row in session.execute(f"SELECT {columns} FROM t")] == [values, values]


@pytest.mark.parametrize(("version", "compression"), [(4, "lz4"), (4, "snappy"), (4, False), (5, "lz4"), (5, False)])
def test_values_of_any_size_survive_compression(session, three, connect, version, compression):
    session.execute("CREATE TABLE t (id int PRIMARY KEY, data blob)")
    client = connect(three[1], session.keyspace, protocol_version=version, compression=compression)
    assert client.cluster.control_connection._connection._compression_type == (compression or None)
    insert = client.prepare("INSERT INTO t (id, data) VALUES (?, ?)")
    for number, data in enumerate([b"", b"x", b"abc" * 700_000, random.randbytes(125_000), random.randbytes(300_000)]):
        client.execute(insert, (number, data))
        for reader in (client, session):
            assert reader.execute("SELECT data FROM t WHERE id = %s", [number]).one().data == data


def test_null_deletes_and_unset_keeps(session):
    session.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b int)")
    update = session.prepare("UPDATE t SET a = :a, b = :b WHERE id = :id")
    session.execute(update, {"id": 1, "a": 1, "b": 2})
    session.execute(update, (None, UNSET_VALUE, 1))
    assert session.execute("SELECT a, b FROM t").one() == (None, 2)


def test_the_clients_timestamp_orders_writes(session):
    session.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    for value, stamp in [("first", 20), ("second", 10)]:
        session.cluster.timestamp_generator = lambda stamp=stamp: stamp
        session.execute("INSERT INTO t (id, v) VALUES (1, %s)", [value])
    assert session.execute("SELECT v, writetime(v) FROM t").one() == ("first", 20)


def test_batches_mix_prepared_and_plain_statements(session):
    session.execute("CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))")
    insert = session.prepare("INSERT INTO t (p, c) VALUES (?, ?)")
    unlogged = BatchStatement(BatchType.UNLOGGED)
    for partition in range(10):
        unlogged.add(insert, (partition, 0))
    session.execute(unlogged.add("INSERT INTO t (p, c) VALUES (%s, 1)", [3]))
    session.execute(BatchStatement().add(insert, (3, 2)).add("DELETE FROM t WHERE p = 3 AND c = 0"))
    expected = [(p, 0) for p in range(10) if p != 3] + [(3, 1), (3, 2)]
    assert sorted(session.execute("SELECT p, c FROM t")) == sorted(expected)

    with pytest.raises(InvalidRequest):
        session.execute(BatchStatement(BatchType.UNLOGGED).add(insert, (99, 0)).add(insert, (99, None)))
    assert not session.execute("SELECT * FROM t WHERE p = 99").all()


@pytest.mark.parametrize("page_size", [1, 7, 60, 61])
def test_each_page_can_be_asked_of_another_node(session, page_size):
    session.execute("CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))")
    keys = [(p, c) for p in range(6) for c in range(15)]
    execute_concurrent_with_args(session, session.prepare("INSERT INTO t (p, c) VALUES (?, ?)"), keys)
    session.execute("DELETE FROM t WHERE p IN (0, 1, 2, 3, 4, 5) AND c >= 5 AND c < 10")
    hosts = session.cluster.metadata.all_hosts()
    query = SimpleStatement("SELECT token(p), c, p FROM t", fetch_size=page_size)
    rows, state = [], None
    for page in range(len(keys)):
        result = session.execute(query, paging_state=state, host=hosts[page % 3])
        assert len(result.current_rows) <= page_size
        rows += result.current_rows
        if not (state := result.paging_state):
            break
    assert rows == sorted(rows)
    assert sorted((p, c) for _, c, p in rows) == [(p, c) for p, c in keys if not 5 <= c < 10]


def test_a_prepared_star_follows_a_new_column(session):
    """CASSANDRA-10786, scylladb#20860."""
    session.execute("CREATE TABLE t (id int PRIMARY KEY, z int)")
    select = session.prepare("SELECT * FROM t WHERE id = ?")
    session.execute("INSERT INTO t (id, z) VALUES (1, 2)")
    assert session.execute(select, [1]).one() == (1, 2)
    session.execute("ALTER TABLE t ADD a text")
    session.execute("UPDATE t SET a = 'new' WHERE id = 1")
    for host in session.cluster.metadata.all_hosts():
        assert session.execute(select, [1], host=host).one()._asdict() == {"id": 1, "a": "new", "z": 2}


def test_a_node_asks_for_a_statement_that_it_does_not_know(session, three, connect):
    session.execute("CREATE TABLE t (id int PRIMARY KEY)")
    client = connect(three[0], session.keyspace, prepare_on_all_hosts=False)
    single, batched = (client.prepare(f"INSERT INTO t (id) VALUES (? /* {use} */)") for use in ("single", "batched"))
    for number, host in enumerate(client.cluster.metadata.all_hosts()):
        client.execute(single, [number], host=host)
        client.execute(BatchStatement().add(batched, [10 + number]), host=host)
    assert sorted(row.id for row in session.execute("SELECT id FROM t")) == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize(
    ("cql", "error", "complaint"),
    [
        ("SELECT *\nFORM t", SyntaxException, "line 2"),
        ("SELECT * FROM missing", InvalidRequest, "missing"),
        ("INSERT INTO t (id) VALUES ('one')", InvalidRequest, "one"),
        ("CREATE TABLE t (id int PRIMARY KEY)", AlreadyExists, r"Table 'test\d+\.t' already exists"),
        ("CREATE KEYSPACE bad WITH replication = {'class': 'Odd'}", ConfigurationException, "Odd"),
        ("DROP TABLE system.local", Unauthorized, "system"),
    ],
)
def test_an_error_has_its_code_and_spares_the_connection(session, cql, error, complaint):
    session.execute("CREATE TABLE t (id int PRIMARY KEY)")
    with pytest.raises(error, match=complaint):
        session.execute(cql)
    assert session.execute("SELECT count(*) FROM t").one().count == 0


def test_unavailable_counts_the_replicas_and_writes_nothing(own_nodes, connect):
    a, _, c = own_nodes.add(3)
    session = connect(a)
    session.execute("CREATE KEYSPACE k")
    session.execute("CREATE TABLE k.t (id int PRIMARY KEY)")
    c.kill()
    wait_until(lambda: not a.sees(c), "the node to count as down")
    insert = SimpleStatement("INSERT INTO k.t (id) VALUES (1)", consistency_level=ConsistencyLevel.ALL)
    with pytest.raises(Unavailable) as caught:
        session.execute(insert, host=session.cluster.metadata.get_host(a.address, own_nodes.port))
    error = caught.value
    assert (error.consistency, error.required_replicas, error.alive_replicas) == (ConsistencyLevel.ALL, 3, 2)
    assert not session.execute("SELECT * FROM k.t").all()


def test_a_silent_replica_gives_timeouts(own_nodes, connect):
    a, b = own_nodes.add(2)
    session = connect(a)
    session.execute("CREATE KEYSPACE k")
    session.execute("CREATE TABLE k.t (id int PRIMARY KEY)")
    host = session.cluster.metadata.get_host(a.address, own_nodes.port)
    b.process.send_signal(signal.SIGSTOP)
    write = session.execute_async("INSERT INTO k.t (id) VALUES (1)", host=host)
    read = session.execute_async("SELECT * FROM k.t WHERE id = 1", host=host)
    for request, kind in [(write, WriteTimeout), (read, ReadTimeout)]:
        with pytest.raises(kind) as caught:
            request.result()
        error = caught.value
        assert (error.consistency, error.required_responses, error.received_responses) == (
            ConsistencyLevel.QUORUM,
            2,
            1,
        )
