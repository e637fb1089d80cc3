"""What the driver learns about the schema and the ring, from system tables and events."""

import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
from cassandra import AlreadyExists
from nodes import PATIENCE, wait_until


def listen(session, node, *topics):
    """The events that `node` sends on a connection of their own."""
    events = queue.Queue()
    host = session.cluster.metadata.get_host(node.address, session.cluster.port)
    connection = session.cluster.connection_factory(host.endpoint)
    connection.register_watchers(dict.fromkeys(topics, events.put))
    return connection, lambda: events.get(timeout=PATIENCE)


def test_the_driver_can_write_a_table_out_again(session):
    session.execute("""
        CREATE TABLE "Readings" (site text, day date, at time, seq int, tags frozen<set<text>>,
            PRIMARY KEY ((site, day), at, seq))
        WITH CLUSTERING ORDER BY (at DESC, seq ASC) AND comment = 'it''s hourly' AND default_time_to_live = 60""")
    tables = session.cluster.metadata.keyspaces[session.keyspace].tables
    table = tables["Readings"]
    assert [column.name for column in table.partition_key] == ["site", "day"]
    assert [(column.name, column.is_reversed) for column in table.clustering_key] == [("at", True), ("seq", False)]
    assert table.columns["tags"].cql_type == "frozen<set<text>>"
    assert (table.options["comment"], table.options["default_time_to_live"]) == ("it's hourly", 60)

    statement = table.as_cql_query()
    session.execute('DROP TABLE "Readings"')
    assert "Readings" not in tables
    session.execute(statement)
    assert tables["Readings"].as_cql_query() == statement


def test_another_node_tells_of_each_schema_change(session, three):
    connection, next_event = listen(session, three[2], "SCHEMA_CHANGE")
    for cql, event in [
        ("CREATE KEYSPACE told", ("CREATED", "KEYSPACE", None)),
        ("CREATE TABLE told.t (id int PRIMARY KEY)", ("CREATED", "TABLE", "t")),
        ("ALTER TABLE told.t ADD v int", ("UPDATED", "TABLE", "t")),
        ("DROP TABLE told.t", ("DROPPED", "TABLE", "t")),
        ("DROP KEYSPACE told", ("DROPPED", "KEYSPACE", None)),
    ]:
        assert session.execute(cql).response_future.is_schema_agreed
        found = next_event()
        assert (found["keyspace"], found["change_type"], found["target_type"], found.get("table")) == ("told", *event)
    connection.close()


def test_one_of_two_racing_definitions_wins(session):
    """scylladb/scylladb#420: two nodes each created their own table of the same name."""
    hosts = session.cluster.metadata.all_hosts()

    def create(table, host, key_type):
        try:
            session.execute(f"CREATE TABLE {table} (id {key_type} PRIMARY KEY)", host=host)
        except AlreadyExists:
            return None
        return key_type

    for table in ["a", "b", "c", "d", "e"]:
        with ThreadPoolExecutor() as pool:
            (winner,) = filter(None, pool.map(create, [table] * 2, hosts, ["int", "text"]))
        query = "SELECT type FROM system_schema.columns WHERE keyspace_name = %s AND table_name = %s"
        for host in hosts:
            assert session.execute(query, (session.keyspace, table), host=host).all() == [(winner,)]


def test_nodes_are_announced_as_they_come_and_go(own_nodes, connect):
    a, _, _ = own_nodes.add(3)
    session = connect(a)
    connection, next_event = listen(session, a, "TOPOLOGY_CHANGE", "STATUS_CHANGE")
    (d,) = own_nodes.add(1)

    def expect(change, is_up):
        while next_event() != {"change_type": change, "address": (d.address, own_nodes.port)}:
            pass
        hosts = session.cluster.metadata.all_hosts
        wait_until(lambda: {host.address: host.is_up for host in hosts()}.get(d.address) is is_up, f"{change} to count")

    expect("NEW_NODE", True)
    d.kill()
    expect("DOWN", False)
    # A dead node's schema version must not hold the others up.
    assert session.execute("CREATE KEYSPACE k").response_future.is_schema_agreed
    d.restart()
    expect("UP", True)
    a.admin("decommission", d.address, "--yes")
    expect("REMOVED_NODE", None)
    connection.close()


@pytest.mark.parametrize(
    "replication",
    [
        {"class": "SimpleStrategy", "replication_factor": 2},
        {"class": "NetworkTopologyStrategy", "datacenter1": 2, "east": 1},
    ],
    ids=["simple", "racks"],
)
def test_the_driver_routes_to_the_nodes_that_hold_a_key(own_nodes, connect, replication):
    a, _ = own_nodes.add(2)
    own_nodes.add(2, "--rack=rack2")
    own_nodes.add(1, "--datacenter=east")
    wait_until(a.is_idle, "the joins to end")
    session = connect(a)
    metadata = session.cluster.metadata
    assert {(str(host.host_id), host.address, host.datacenter, host.rack) for host in metadata.all_hosts()} == {
        (member["id"], member["address"], member["datacenter"], member["rack"])
        for member in a.report("status")["nodes"]
    }
    assert [token.value for token in metadata.token_map.ring] == [int(t["token"]) for t in a.report("ring")["tokens"]]

    session.execute(f"CREATE KEYSPACE k WITH replication = {replication}")
    session.execute("CREATE TABLE k.t (a int, b text, PRIMARY KEY ((a, b)))")
    insert = session.prepare("INSERT INTO k.t (b, a) VALUES (?, ?)")
    for number in range(-20, 20):
        name = "é" * abs(number) + "x"
        bound = insert.bind((name, number))
        location = a.report("locate", "k.t", str(number), name)
        replicas = {replica["address"] for replica in location["replicas"]}
        assert metadata.token_map.token_class.hash_fn(bound.routing_key) == int(location["token"])
        assert {host.address for host in metadata.get_replicas("k", bound.routing_key)} == replicas
        assert session.execute(bound).response_future.coordinator_host.address in replicas
