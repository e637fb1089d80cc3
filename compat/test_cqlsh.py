"""Cassandra's own shell."""

import os
import subprocess
import sysconfig

from cassandra.concurrent import execute_concurrent_with_args
from nodes import PATIENCE, gyre, wait_until

CQLSH = os.path.join(sysconfig.get_path("scripts"), "cqlsh")


def cqlsh(script, session, three, home):
    command = [CQLSH, three[0].address, str(three.port), "-k", session.keyspace, "-e", script]
    # It keeps a history in the home directory.
    environment = os.environ | {"HOME": str(home)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_cqlsh_writes_and_reads(session, three, tmp_path):
    script = """
        CREATE TABLE pets (id int PRIMARY KEY, name text);
        CONSISTENCY QUORUM;
        INSERT INTO pets (id, name) VALUES (7, 'Rex');
        SELECT * FROM pets;"""
    output = cqlsh(script, session, three, tmp_path)
    assert "7 | Rex" in " ".join(output.split())
    assert "(1 rows)" in output


def test_both_shells_describe_a_keyspace_so_that_it_can_be_made_again(session, three, tmp_path):
    session.execute('CREATE TYPE "Spot" (x int, y int)')
    session.execute('CREATE TABLE maps (k int, c text, s int STATIC, spots list<frozen<"Spot">>, PRIMARY KEY (k, c))')
    described = cqlsh("DESCRIBE KEYSPACE", session, three, tmp_path)
    assert 'spots list<frozen<"Spot">>' in described

    shell = ["shell", f"--host={three[0].cql}", "-e"]
    assert gyre(*shell, f"DESCRIBE {session.keyspace}").split() == described.split()
    gyre(*shell, f"DROP KEYSPACE {session.keyspace}; {described}")
    assert cqlsh("DESCRIBE KEYSPACE", session, three, tmp_path) == described
    listings = cqlsh("DESCRIBE TABLES; DESCRIBE TYPES; DESCRIBE KEYSPACES; DESCRIBE CLUSTER", session, three, tmp_path)
    assert all(word in listings for word in ("maps", "Spot", "system_schema", "Murmur3Partitioner"))


def test_cqlsh_copies_out_and_in_and_traces_across_a_restart(own_nodes, connect, tmp_path):
    nodes = own_nodes.add(3)
    session = connect(nodes[1])
    session.execute("CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3}")
    session.set_keyspace("ks")
    for table in ("old", "new"):
        session.execute(f"CREATE TABLE {table} (k int, c int, name text, tags map<text, int>, PRIMARY KEY (k, c))")
    insert = session.prepare("INSERT INTO old (k, c, name, tags) VALUES (?, ?, ?, ?)")
    execute_concurrent_with_args(session, insert, [(n % 50, n, f"né, {n}", {"n": n}) for n in range(300)])

    def run(script):
        return cqlsh(f"CONSISTENCY QUORUM; {script}", session, own_nodes, tmp_path)

    assert "300 rows exported" in run(f"COPY old TO '{tmp_path}/rows.csv' WITH HEADER = true AND PAGESIZE = 7")
    nodes[0].restart()
    wait_until(lambda: all(a.sees(b) for a in nodes for b in nodes), "the nodes to see each other")
    assert "300 rows imported" in run(f"COPY new FROM '{tmp_path}/rows.csv' WITH HEADER = true")
    assert list(session.execute("SELECT * FROM new")) == list(session.execute("SELECT * FROM old"))

    output = run("ALTER TABLE new ADD more int; PAGING 4; TRACING ON; SELECT * FROM new WHERE k = 1")
    assert all(text in output for text in ("more", "(6 rows)", "Tracing session", "has the same rows"))
