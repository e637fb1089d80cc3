"""Conditional writes, counters and logged batches, through the Python driver."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cassandra import ConsistencyLevel, InvalidRequest
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import BatchStatement, BatchType, SimpleStatement

ACCOUNTS = "CREATE TABLE accounts (bank int, id int, balance int, owner text, PRIMARY KEY (bank, id))"
OPEN = "INSERT INTO accounts (bank, id, balance) VALUES (?, ?, ?)"
SET = "UPDATE accounts SET balance = ? WHERE bank = 1 AND id = ? IF balance = ?"


def serial(cql, level=ConsistencyLevel.SERIAL):
    return SimpleStatement(cql, consistency_level=level)


@pytest.mark.parametrize("prepared", [False, True])
def test_one_statement_gives_results_of_both_shapes(session, prepared):
    session.execute(ACCOUNTS)
    cql = f"{OPEN} IF NOT EXISTS"
    insert = session.prepare(cql) if prepared else cql.replace("?", "%s")
    for bank in (1, 2):
        first, second = (session.execute(insert, (bank, 7, balance)) for balance in (100, 200))
        assert first.was_applied and first.column_names == ["[applied]"]
        assert not second.was_applied and second.column_names == ["[applied]", "bank", "id", "balance", "owner"]
        assert second.one() == (False, bank, 7, 100, None)


def test_racing_clients_lose_no_update(session):
    session.execute(ACCOUNTS)
    session.execute(session.prepare(f"{OPEN} IF NOT EXISTS"), (1, 1, 0))
    update = session.prepare(SET)

    def add_ten(_):
        seen, won = 0, []
        while len(won) < 10:
            result = session.execute(update, (seen + 1, 1, seen))
            if result.was_applied:
                seen += 1
                won.append(seen)
            else:
                seen = result.one().balance
        return won

    with ThreadPoolExecutor(6) as pool:
        assert sorted(value for won in pool.map(add_ten, range(6)) for value in won) == list(range(1, 61))
    for level in (ConsistencyLevel.SERIAL, ConsistencyLevel.LOCAL_SERIAL):
        assert session.execute(serial("SELECT balance FROM accounts WHERE bank = 1", level)).one() == (60,)


def test_serial_is_only_for_reading_one_partition(session):
    session.execute(ACCOUNTS)
    for cql in (
        "SELECT * FROM accounts",
        "SELECT * FROM accounts WHERE bank IN (1, 2)",
        "DELETE FROM accounts WHERE bank = 1",
        "DELETE FROM accounts WHERE bank = 1 AND id = 1 IF EXISTS",
    ):
        with pytest.raises(InvalidRequest):
            session.execute(serial(cql))


def test_a_conditional_batch_applies_whole_or_not_at_all(session):
    session.execute(ACCOUNTS)
    execute_concurrent_with_args(session, session.prepare(f"{OPEN} IF NOT EXISTS"), [(1, 1, 100), (1, 2, 0)])
    update = session.prepare(SET)
    transfer = BatchStatement(serial_consistency_level=ConsistencyLevel.LOCAL_SERIAL)
    transfer.add(update, (70, 1, 100))
    transfer.add(update, (30, 2, 0))
    transfer.add("INSERT INTO accounts (bank, id, owner) VALUES (1, 3, 'witness')")

    assert session.execute(transfer).was_applied
    session.execute("DELETE FROM accounts WHERE bank = 1 AND id = 3 IF EXISTS")
    again = session.execute(transfer)
    assert again.column_names == ["[applied]", "bank", "id", "balance"]
    assert again.all() == [(False, 1, 1, 70), (False, 1, 2, 30)]
    assert session.execute(serial("SELECT id, balance FROM accounts WHERE bank = 1")).all() == [(1, 70), (2, 30)]

    transfer.add(session.prepare(OPEN), (2, 1, 0))
    with pytest.raises(InvalidRequest, match="one partition"):
        session.execute(transfer)


def test_counters_count_through_every_node(session):
    session.execute("CREATE TABLE views (page int PRIMARY KEY, hits counter)")
    assert session.cluster.metadata.keyspaces[session.keyspace].tables["views"].columns["hits"].cql_type == "counter"
    add = session.prepare("UPDATE views SET hits = hits + ? WHERE page = ?")
    execute_concurrent_with_args(session, add, [(n, n % 2) for n in range(200)])
    assert sorted(session.execute("SELECT * FROM views")) == [(0, 9900), (1, 10000)]

    def batch(kind):
        statement = BatchStatement(kind)
        statement.add_all([add] * 3, [(-1, 0), (-2, 0), (5, 2)])
        return statement.add("DELETE FROM views WHERE page = 1")

    with pytest.raises(InvalidRequest, match="COUNTER batch"):
        session.execute(batch(BatchType.LOGGED))
    session.execute(batch(BatchType.COUNTER))
    assert sorted(session.execute("SELECT * FROM views")) == [(0, 9897), (2, 5)]


def test_a_logged_batch_spans_partitions_and_tables(session):
    session.execute(ACCOUNTS)
    session.execute("CREATE TABLE owners (name text PRIMARY KEY)")
    batch = BatchStatement()
    batch.add_all([session.prepare(OPEN)] * 20, [(bank, 1, bank) for bank in range(20)])
    session.execute(batch.add("INSERT INTO owners (name) VALUES ('ada')"))
    session.execute(
        "BEGIN BATCH DELETE FROM accounts WHERE bank = 0; INSERT INTO owners (name) VALUES ('bo') APPLY BATCH"
    )
    assert sorted(row.balance for row in session.execute("SELECT * FROM accounts")) == list(range(1, 20))
    assert sorted(session.execute("SELECT name FROM owners")) == [("ada",), ("bo",)]
