"""Clusters and sessions. Tests that stop or add nodes get their own; the others share three."""

import contextlib
import itertools

import pytest
from cassandra import ConsistencyLevel
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import ConstantReconnectionPolicy, DCAwareRoundRobinPolicy, TokenAwarePolicy
from nodes import PATIENCE, Nodes, wait_until
from web import Web

KEYSPACE_NUMBERS = itertools.count()


@pytest.fixture
def connect():
    """Opens sessions at QUORUM, otherwise with the driver's own policies, and closes them after the test."""
    with contextlib.ExitStack() as clusters:

        def connect(node, keyspace=None, **options):
            profile = ExecutionProfile(
                load_balancing_policy=TokenAwarePolicy(DCAwareRoundRobinPolicy("datacenter1")),
                consistency_level=ConsistencyLevel.QUORUM,
                request_timeout=PATIENCE,
            )
            # The driver's pauses spare large fleets a stampede, and here would only add waiting.
            pauses = {
                "reconnection_policy": ConstantReconnectionPolicy(0.2, max_attempts=None),
                "schema_event_refresh_window": 0,
                "topology_event_refresh_window": 0,
                "status_event_refresh_window": 0,
            }
            port = int(node.cql.rpartition(":")[2])
            cluster = Cluster(
                [node.address], port, execution_profiles={EXEC_PROFILE_DEFAULT: profile}, **pauses, **options
            )
            return clusters.enter_context(cluster).connect(keyspace, wait_for_all_pools=True)

        yield connect


@pytest.fixture
def own_nodes(tmp_path):
    with Nodes(tmp_path) as nodes:
        yield nodes


@pytest.fixture(scope="session")
def three(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("three")) as nodes:
        nodes.add(3)
        wait_until(lambda: all(a.sees(b) for a in nodes for b in nodes), "the nodes to see each other")
        yield nodes


@pytest.fixture
def session(three, connect):
    """A session in a fresh keyspace that has a replica on each of the three nodes."""
    session = connect(three[0])
    keyspace = f"test{next(KEYSPACE_NUMBERS)}"
    replication = {"class": "NetworkTopologyStrategy", "datacenter1": 3}
    session.execute(f"CREATE KEYSPACE {keyspace} WITH replication = {replication}")
    session.set_keyspace(keyspace)
    return session


@pytest.fixture
def web(three):
    web = Web(three[0])
    with web.session:
        yield web


@pytest.fixture
def keyspace(web):
    """The name of a fresh keyspace on the three nodes."""
    name = f"test{next(KEYSPACE_NUMBERS)}"
    web.cql(f"CREATE KEYSPACE {name}")
    yield name
    web.cql(f"DROP KEYSPACE {name}")
