"""Five unmodified drivers, each through one story on three nodes. See clients/README.md."""

import contextlib
import select
import subprocess
import sys
from pathlib import Path

import pytest
from nodes import BINARY, PATIENCE, wait_until

CLIENTS = Path(__file__).with_name("clients")
BUILT = Path(BINARY).parents[1] / "clients"
COLUMNS = "k int, c int, tags set<text>, scores map<text, int>, home frozen<home>, PRIMARY KEY (k, c)"
KEYS = range(30)


def build(language):
    """Returns the command that starts its client."""

    def run(*command):
        subprocess.run(command, cwd=CLIENTS / language, check=True, timeout=10 * PATIENCE)

    match language:
        case "python":
            return [sys.executable, CLIENTS / "python/client.py"]
        case "java":
            run("mvn", "-q", "-B", "dependency:copy-dependencies", f"-DoutputDirectory={BUILT / 'java'}")
            run("javac", "-Xlint:all,-classfile", "-Werror", "-cp", BUILT / "java/*", "-d", BUILT, "Client.java")
            return ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{BUILT}:{BUILT}/java/*", "Client"]
        case "go":
            run("go", "build", "-buildvcs=false", "-o", BUILT / "go")
            return [BUILT / "go"]
        case "node":
            run("npm", "ci", "--silent", "--ignore-scripts", "--no-audit")
            return ["node", CLIENTS / "node/client.js"]
        case "rust":
            return [Path(BINARY).with_name("examples") / "rust-client"]


@contextlib.contextmanager
def client(command, node):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([*command, *node.cql.split(":")], **pipes) as process:

        def ask(request):
            print(request, file=process.stdin)
            assert select.select([process.stdout], [], [], PATIENCE)[0], f"no answer to {request}"
            return process.stdout.readline().strip()

        try:
            yield ask
        finally:
            process.kill()


def scanned(rows, columns="k,c,home,scores,tags"):
    return " ".join([str(rows // 10 + 1), columns, *(f"{c}/a,b/{c}/{c}" for c in range(rows))])


@pytest.mark.parametrize("language", ["python", "java", "go", "node", "rust"])
def test_routing_paging_a_schema_change_and_a_restart(language, own_nodes, connect):
    command = build(language)
    nodes = own_nodes.add(3)
    wait_until(lambda: all(a.sees(b) for a in nodes for b in nodes), "the nodes to see each other")
    other = connect(nodes[1])
    for keyspace, factor in (("single", 1), ("triple", 3)):
        replication = {"class": "NetworkTopologyStrategy", "datacenter1": factor}
        other.execute(f"CREATE KEYSPACE {keyspace} WITH replication = {replication}")

    with client(command, nodes[0]) as ask:
        for keyspace in ("single", "triple"):
            assert ask(f"cql CREATE TYPE {keyspace}.home (floor int)") == "done"
            assert ask(f"cql CREATE TABLE {keyspace}.t ({COLUMNS})") == "done"

        # With one replica, a token-aware driver has one right choice.
        owners = [nodes[0].report("locate", "single.t", str(k))["replicas"][0]["address"] for k in KEYS]
        assert set(owners) == {node.address for node in nodes}

        def routes():
            return [ask(f"put single.t {k} 0") for k in KEYS]

        wait_until(lambda: routes() == owners, "the driver to route by token")

        for c in range(25):
            assert ask(f"put triple.t 1 {c}") in owners
        assert ask("scan triple.t 1") == scanned(25)

        # Another client adds a column in the middle of what the prepared SELECT * returns.
        other.execute("ALTER TABLE triple.t ADD more text")
        other.execute("UPDATE triple.t SET more = 'text' WHERE k = 1 AND c = 3")
        other.cluster.shutdown()
        wait_until(lambda: ask("columns triple t") == "c,home,k,more,scores,tags", "the new column")
        altered = "k,c,home,more,scores,tags"
        for _ in nodes:
            assert ask("scan triple.t 1") == scanned(25, altered)

        # The node that goes is the one that the driver was given. A request that meets its death may fail.
        nodes[0].kill()
        survivors = {node.address for node in nodes[1:]}
        wait_until(lambda: all(ask(f"put triple.t {k + 2} 0") in survivors for k in KEYS), "the driver to go around")
        for c in range(25, 35):
            assert ask(f"put triple.t 1 {c}") in survivors
        assert ask("scan triple.t 1") == scanned(35, altered)

        # It comes back knowing no prepared statement.
        nodes[0].restart()
        wait_until(lambda: routes() == owners, "the driver to use the node again")
        for _ in nodes:
            assert ask("scan triple.t 1") == scanned(35, altered)
