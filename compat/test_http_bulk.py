"""Loads and exports in JSON Lines."""

import contextlib
import json
import select
import socket
from pathlib import Path

import pytest
import requests
from nodes import wait_until
from web import Web, lines


@pytest.fixture
def table(web, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.t (p int, c int, s text STATIC, v text, PRIMARY KEY (p, c))")
    return f"{keyspace}/t"


def exported(web, table, **params):
    response = web("GET", f"/v1/export/{table}", params=params)
    assert (response.status_code, response.headers["Content-Type"]) == (200, "application/x-ndjson")
    return [json.loads(line) for line in response.content.splitlines()]


def test_what_is_loaded_is_exported(web, table):
    rows = [{"p": row % 7, "c": row, "s": None, "v": ["", None, f"é\n{row}"][row % 3]} for row in range(6000)]
    rows.append({"p": 100, "c": None, "s": "only static", "v": None})
    text = lines(rows)
    pieces = (text[start : start + 7001] for start in range(0, len(text), 7001))
    assert web.ok("POST", f"/v1/load/{table}", data=pieces) == {"rows": 6001}
    assert sorted(map(json.dumps, exported(web, table))) == sorted(map(json.dumps, rows))
    assert exported(web, table, key=3, lt=20, order="desc", columns="c") == [{"c": 17}, {"c": 10}, {"c": 3}]
    assert exported(web, table, key=99) == []


def test_a_file_may_be_as_editors_save_it_and_the_last_line_of_a_key_wins(web, keyspace, table):
    text = "\ufeff" + "\r\n \r\n".join(json.dumps({"p": 0, "c": 0, "v": str(turn)}) for turn in range(500))
    assert web.ok("POST", f"/v1/load/{table}?ttl=900", data=text.encode()) == {"rows": 500}
    [row] = web.cql(f"SELECT v, ttl(v) AS life FROM {keyspace}.t")
    assert row["v"] == "499"
    assert 800 < row["life"] <= 900


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b'{"p": 0, "c": "seven"}', "bad value for c"),
        (b'{"p": 0, "c": 1, "vv": ""}', "no column vv"),
        (b'{"p": 0, "v": ""}', "no value for c"),
        (b'{"p": 0, "c": ', "one JSON object"),
        (b"[1, 2]", "one JSON object"),
        (b'{"p": 0, "c": 1, "v": "\xe9"}', "UTF-8"),
        (b"x" * (6 << 20), "bytes that this node allows"),
    ],
    ids=range(7),
)
def test_a_load_stops_exactly_at_a_bad_line(web, table, bad, words):
    good = [{"p": row, "c": 0} for row in range(40)]
    # So much follows that the client is still sending when the node knows.
    text = lines(good) + b"\n" + bad + b"\n" + lines([{"p": -1, "c": 0}]) * 500_000
    error = web.fails(413 if len(bad) > 100 else 400, "POST", f"/v1/load/{table}", data=text)
    assert (error["line"], error["rows"], error["may_have_applied"]) == (42, 40, True)
    assert words in error["message"]
    assert "none of the rest" in error["message"]
    assert sorted(row["p"] for row in exported(web, table)) == list(range(40))


def test_a_row_that_only_cql_refuses_stops_a_load_as_exactly(web, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.t (k text PRIMARY KEY)")
    error = web.fails(400, "POST", f"/v1/load/{keyspace}/t", data=lines([{"k": "a"}, {"k": ""}, {"k": "c"}]))
    assert (error["line"], exported(web, f"{keyspace}/t")) == (2, [{"k": "a"}])


def test_an_upload_that_breaks_off_is_no_success(web, three, table):
    host, port = three[0].http.split(":")
    with socket.create_connection((host, int(port))) as client:
        head = f"POST /v1/load/{table} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 999\r\n\r\n"
        client.sendall(head.encode() + b'{"p": 1, "c": 1}\n{"p": 2, "c": 2}')
        client.shutdown(socket.SHUT_WR)
        answer = client.makefile().read()
    assert answer.startswith("HTTP/1.1 400")
    assert "line 2: the body is broken off" in answer
    assert exported(web, table, columns="p") == [{"p": 1}]


def test_a_load_that_replicas_cannot_take_says_where_to_resume(own_nodes):
    first, second = own_nodes.add(2)
    web = Web(first)
    web.cql("CREATE KEYSPACE k")
    web.cql("CREATE TABLE k.t (k int PRIMARY KEY)")

    def upload():
        yield lines([{"k": 1}, {"k": 2}])
        wait_until(lambda: len(Web(second).rows("/v1/tables/k/t")) == 2, "the first rows")
        # Those are acknowledged once a later write to the same logs is.
        Web(first).ok("PUT", "/v1/tables/k/t/0")
        second.kill()
        wait_until(lambda: not first.sees(second), "the node to be missed")
        yield lines([{"k": 3}])

    error = web.fails(503, "POST", "/v1/load/k/t", data=upload())
    assert (error["code"], error["line"], error["rows"]) == ("unavailable", 3, 2)


def test_more_than_the_nodes_memory_goes_in_and_out_and_a_broken_export_shows(own_nodes):
    [node] = own_nodes.add(1)
    web, count, value = Web(node), 2400, "v" * (128 << 10)
    web.cql("CREATE KEYSPACE k")
    web.cql("CREATE TABLE k.t (k int PRIMARY KEY, v blob, w text)")
    upload = (b'{"k": %d, "w": "%s"}\n' % (key, value.encode()) for key in range(count))
    assert web.ok("POST", "/v1/load/k/t", data=upload) == {"rows": count}
    size = sum(map(len, web("GET", "/v1/export/k/t", stream=True).iter_content(1 << 20)))
    assert size == sum(len(f'{{"k":{key},"v":null,"w":""}}\n') for key in range(count)) + count * len(value)
    peak = Path(f"/proc/{node.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    assert int(peak) << 10 < 256 << 20 < size

    export, saved = web("GET", "/v1/export/k/t", stream=True), []
    Web(node).cql("DROP TABLE k.t")
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        saved.extend(export.iter_content(1 << 20))
    with pytest.raises(json.JSONDecodeError):
        json.loads(b"".join(saved).splitlines()[-1])


def test_reads_and_health_checks_do_not_wait_behind_stalled_uploads(web, three, table):
    host, port = three[0].http.split(":")
    head = f"POST /v1/query HTTP/1.1\r\nHost: {host}\r\nExpect: 100-continue\r\nContent-Length: {4 << 20}\r\n\r\n"
    with contextlib.ExitStack() as stack:
        # The node has room for two such bodies, and asks for them. The third waits.
        clients = [stack.enter_context(socket.create_connection((host, int(port)))) for _ in range(3)]
        for client in clients:
            client.sendall(head.encode())
            assert client is clients[2] or b"100 Continue" in client.recv(100)
        for _ in range(5):
            assert web.ok("GET", "/healthz") == {"alive": True}
            assert web.rows(f"/v1/tables/{table}") == []
        assert select.select(clients, [], [], 0)[0] == []
