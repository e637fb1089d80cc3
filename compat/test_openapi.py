"""Schemathesis makes up requests from /openapi.json, and checks each answer against it."""

import os
import subprocess
import sys
from pathlib import Path

from nodes import wait_until
from web import Web

# Without real names nearly every request for rows would end at "no such table".
CONFIG = """
[parameters]
"path.keyspace" = "k"
"path.table" = "t"
"""


def test_no_server_error_and_no_mismatch(own_nodes, tmp_path):
    # Three, so that every consistency level can be met. A request can name only members, never an address
    # to connect to, so whatever is made up stays among these nodes.
    nodes = own_nodes.add(3)
    wait_until(lambda: all(a.sees(b) for a in nodes for b in nodes), "the nodes to see each other")
    web = Web(nodes[0])
    web.cql("CREATE KEYSPACE k")
    web.cql("CREATE TABLE k.t (p text, c text, v text, PRIMARY KEY (p, c))")
    web.ok("PUT", "/v1/tables/k/t/0/0", json={"v": "0"})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{web.url}/openapi.json",
        "--seed=1",
        "--max-examples=60",
        "--phases=examples,coverage,fuzzing",
        "--generation-database=none",
        "--checks=all",
        # No schema can say which strings are CQL, or fit a table's columns.
        "--exclude-checks=positive_data_acceptance",
        "--no-color",
    ]
    environment = os.environ | {"no_proxy": nodes[0].address}
    run = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
    operations = sum(map(len, web.ok("GET", "/openapi.json")["paths"].values()))
    # All but the document itself.
    assert f"Tested: {operations - 1}\n" in run.stdout


def test_a_task_takes_only_members(web, three):
    stranger = f"{three.subnet}.200"
    error = web.fails(409, "POST", "/v1/tasks", json={"action": "remove", "nodes": [stranger], "force": True})
    assert stranger in error["message"]


def test_each_operation_in_the_document_is_routed(web):
    for template, operations in web.ok("GET", "/openapi.json")["paths"].items():
        for method in operations:
            # Where there is a body it is wrong, so that nothing is done.
            body = "{" if method in ("post", "put") else None
            response = web(method, template.format(keyspace="none", table="none", key="0", id="9999"), data=body)
            assert response.status_code != 405, (method, template)
            assert response.ok or "no route" not in response.text, (method, template)
