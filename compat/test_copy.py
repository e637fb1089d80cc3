"""COPY where each node has an address of its own, so that rows go straight to their replicas."""

import json
import signal
import subprocess
import time
import urllib.request
from pathlib import Path

from nodes import BINARY, PATIENCE, gyre, wait_until

HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def cql(node, script):
    return gyre("shell", node.cql, "--format=csv", "-e", script)


def test_rows_go_to_and_come_from_the_nodes_that_hold_them(own_nodes, tmp_path):
    nodes = own_nodes.add(3)
    replication = {"class": "SimpleStrategy", "replication_factor": 1}
    cql(nodes[0], f"CREATE KEYSPACE k WITH replication = {replication}")
    cql(nodes[0], "CREATE TABLE k.t (a int, b text, n int, PRIMARY KEY ((a, b)))")
    keys = [(n, f"key {n}") for n in range(60)]
    owner = nodes[2].address
    held = [key for key in keys if nodes[0].report("locate", "k.t", *map(str, key))["replicas"][0]["address"] == owner]
    (tmp_path / "held.csv").write_text("".join(f"{a},{b},0\n" for a, b in held))

    def served(kind):
        with HTTP.open(f"http://{nodes[0].http}/v1/activity", timeout=PATIENCE) as answer:
            return {node["address"].partition(":")[0] for node in json.load(answer)["nodes"] if node[kind]["count"]}

    cql(nodes[0], f"COPY k.t FROM '{tmp_path}/held.csv' WITH MAXBATCHSIZE = 2")
    assert served("writes") == {owner}
    token = int(nodes[0].report("locate", "k.t", *map(str, held[0]))["token"])
    exported = cql(nodes[0], f"COPY k.t TO STDOUT WITH BEGINTOKEN = {token - 1} AND ENDTOKEN = {token}")
    assert (exported, served("reads")) == ("{},{},0\n".format(*held[0]), {owner})


def test_a_batch_that_is_sent_again_writes_no_list_twice(own_nodes):
    [node] = own_nodes.add(1)
    cql(node, "CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, items list<int>)")
    script = "COPY k.t FROM STDIN WITH MAXBATCHSIZE = 1 AND REQUESTTIMEOUT = 1 AND MAXATTEMPTS = 20"
    with subprocess.Popen([BINARY, "shell", node.cql, "-e", script], stdin=subprocess.PIPE, bufsize=0) as load:
        load.stdin.write(b"1,[1]\n2,[2]\n")
        wait_until(lambda: "1" in cql(node, "SELECT id FROM k.t"), "the first row")
        # The second row times out, and then both of its attempts arrive.
        node.process.send_signal(signal.SIGSTOP)
        load.stdin.close()
        time.sleep(2)
        node.process.send_signal(signal.SIGCONT)
        assert load.wait(PATIENCE) == 0
    assert cql(node, "COPY k.t TO STDOUT") == "1,[1]\n2,[2]\n"


def test_the_shell_needs_far_less_memory_than_the_file(own_nodes, tmp_path):
    [node] = own_nodes.add(1)
    cql(node, "CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, note text)")
    source, copy = tmp_path / "source.csv", tmp_path / "copy.csv"
    with source.open("w") as file:
        file.writelines(f"{id},{'x' * 100_000}\n" for id in range(2000))
    with subprocess.Popen([BINARY, "shell", node.cql], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdin.write(f"COPY k.t FROM '{source}'; COPY k.t TO '{copy}'; PAGING\n".encode())
        shell.stdin.flush()
        assert shell.stdout.readline() == b"ON\n"
        peak = int(Path(f"/proc/{shell.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10
    assert peak < source.stat().st_size / 2
    assert copy.stat().st_size == source.stat().st_size
    source.unlink()
    copy.unlink()


def test_a_load_outlives_a_node(own_nodes, tmp_path):
    nodes = own_nodes.add(3)
    cql(nodes[0], "CREATE KEYSPACE k; CREATE TABLE k.t (id int PRIMARY KEY, items list<int>)")
    # Each key comes twice, and the later row must win.
    rows = [f'{id % 1000},"[{id}, 1]"' for id in range(2000)]
    (tmp_path / "rows.csv").write_text("\n".join(rows))
    script = f"COPY k.t FROM '{tmp_path}/rows.csv' WITH MAXBATCHSIZE = 20 AND INGESTRATE = 1000"
    with subprocess.Popen([BINARY, "shell", nodes[0].cql, "-e", script]) as load:
        wait_until(lambda: len(cql(nodes[0], "SELECT id FROM k.t LIMIT 1").split()) == 2, "the first rows")
        nodes[2].kill()
        assert load.wait(PATIENCE) == 0
    assert sorted(cql(nodes[0], "COPY k.t TO STDOUT WITH PAGESIZE = 100").splitlines()) == sorted(rows[1000:])
