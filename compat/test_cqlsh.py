"""Cassandra's own shell."""

import os
import subprocess
import sysconfig

from nodes import PATIENCE

CQLSH = os.path.join(sysconfig.get_path("scripts"), "cqlsh")


def test_cqlsh_writes_and_reads(session, three, tmp_path):
    script = """
        CREATE TABLE pets (id int PRIMARY KEY, name text);
        CONSISTENCY QUORUM;
        INSERT INTO pets (id, name) VALUES (7, 'Rex');
        SELECT * FROM pets;"""
    command = [CQLSH, three[0].address, str(three.port), "-k", session.keyspace, "-e", script]
    # It keeps a history in the home directory.
    environment = os.environ | {"HOME": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert "7 | Rex" in " ".join(done.stdout.split())
    assert "(1 rows)" in done.stdout
