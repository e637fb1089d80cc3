"""Cassandra's own shell."""

import os
import subprocess
import sysconfig

from nodes import PATIENCE, gyre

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
