"""The row routes, batches and plain CQL."""

import json
import re
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

import pytest

EVERY_TYPE = {
    "ascii": "plain",
    "bigint": "9007199254740993",
    "blob": "0x00ff",
    "boolean": True,
    "date": "2024-02-29",
    "decimal": "1.000000000000000000001",
    "double": 0.1,
    "float": -1.5,
    "inet": "::1",
    "int": -7,
    "smallint": 300,
    "text": 'é "\\\n',
    "time": "13:45:00.500000000",
    "timestamp": "2024-02-29T12:00:00.500Z",
    "timeuuid": "50554d6e-29bb-11e5-b345-feff819cdc9f",
    "tinyint": -128,
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "varint": "123456789012345678901234567890",
    "frozen<list<int>>": [2, 1],
    "frozen<set<text>>": ["a/b", "c"],
    "frozen<map<int, text>>": {"1": "one"},
    "tuple<int, text>": [1, "a"],
    "frozen<point>": {"x": 1, "y": None},
}


@pytest.fixture
def series(web, keyspace):
    """The path of a table in which sensor `a` has a reading for each of 3 days and 4 hours."""
    web.cql(
        f"CREATE TABLE {keyspace}.t (sensor text, day int, hour int, v int, w text, PRIMARY KEY (sensor, day, hour))"
    )
    for day in range(3):
        for hour in range(4):
            web.ok("PUT", f"/v1/tables/{keyspace}/t/a/{day}/{hour}", json={"v": 10 * day + hour})
    return f"/v1/tables/{keyspace}/t"


def values(web, path, **params):
    return [row["v"] for row in web.rows(path, **params)]


def test_a_put_changes_only_the_columns_that_it_names(web, series):
    path = f"{series}/a/1/2"
    assert web.ok("PUT", path, json={"w": "note"}) == {"applied": True}
    [row] = web.rows(path)
    assert row == {"sensor": "a", "day": 1, "hour": 2, "v": 12, "w": "note"}
    web.ok("PUT", path, json=row | {"v": None})
    assert web.rows(path, columns="w,v") == web.rows(path, columns=["w", "v"]) == [{"w": "note", "v": None}]
    web.ok("PUT", series, json={"sensor": "b", "day": 0, "hour": 0, "v": 5})
    assert values(web, f"{series}/b") == [5]


def test_slices_order_limits_and_pages(web, series):
    assert values(web, f"{series}/a/1") == [10, 11, 12, 13]
    assert values(web, f"{series}/a/1", gt=0, lte=2) == [11, 12]
    assert values(web, f"{series}/a/1", order="desc", limit=3) == [13, 12, 11]
    assert values(web, f"{series}/a", gte=1, lt=2, order="desc") == [13, 12, 11, 10]
    assert values(web, f"{series}/nobody") == []
    pages, state = [], None
    while state or not pages:
        page = web.ok("GET", series, params={"page_size": 4, "limit": 10, "page_state": state})
        pages.append([row["v"] for row in page["rows"]])
        state = page["page_state"]
    assert pages == [[0, 1, 2, 3], [10, 11, 12, 13], [20, 21]]


def test_delete_takes_a_row_a_slice_or_a_partition(web, series):
    web.ok("DELETE", f"{series}/a/0/1")
    assert web.fails(404, "GET", f"{series}/a/0/1")["code"] == "no_row"
    web.ok("DELETE", f"{series}/a/1", params={"gte": 1, "lt": 3})
    web.ok("DELETE", f"{series}/a/2")
    assert values(web, f"{series}/a") == [0, 2, 3, 10, 13]
    web.ok("DELETE", f"{series}/a")
    assert values(web, series) == []


def test_a_delete_that_is_unclear_deletes_nothing(web, series):
    for path, options in [
        (series, {}),
        (f"{series}/a/", {}),
        (f"{series}/a?lt=", {}),
        (f"{series}/a?limit=1", {}),
        (f"{series}/a?if_exists=", {}),
        (f"{series}/a", {"json": {"day": 1}}),
    ]:
        assert not web.fails(400, "DELETE", path, **options)["may_have_applied"]
    assert len(web.rows(series)) == 12


def test_conditions(web, series):
    new, old = f"{series}/a/9/9", f"{series}/a/1/1"
    assert web.fails(412, "PUT", new, params={"if_exists": "true"}, json={"v": 1})["current"] == {}
    web.ok("PUT", new, params={"if_not_exists": "true", "ttl": 1000}, json={"v": 1})
    refusal = web.fails(412, "PUT", new, params={"if_not_exists": "true"}, json={"v": 2})
    assert (refusal["code"], refusal["current"]["v"]) == ("not_applied", 1)

    assert web.fails(412, "PUT", old, params={"if": '{"v": 0}'}, json={"v": 3})["current"] == {"v": 11}
    web.ok("PUT", old, params={"if": '{"v": 11, "w": null}'}, json={"v": 3})
    web.fails(412, "DELETE", old, params={"if": '{"v": 11}'})
    assert values(web, old, consistency="SERIAL") == [3]
    web.ok("DELETE", old, params={"if_exists": "true"})
    web.fails(412, "DELETE", old, params={"if_exists": "true"})


def test_ttl_and_timestamp(web, keyspace, series):
    stamp = time.time_ns() // 1000 + 5_000_000
    web.ok("PUT", f"{series}/b/0/0", params={"ttl": 500, "timestamp": stamp}, json={"v": 1})
    web.ok("DELETE", f"{series}/b", params={"timestamp": stamp - 1})
    [row] = web.cql(f"SELECT ttl(v) AS life, writetime(v) AS stamp FROM {keyspace}.t WHERE sensor = 'b'")
    assert 400 < row["life"] <= 500
    assert row["stamp"] == str(stamp)


def test_every_type_is_a_key_and_a_value_and_survives_an_export(web, keyspace):
    web.cql(f"CREATE TYPE {keyspace}.point (x int, y int)")
    others = {"duration": "1d2h", "list<int>": [3, 3], "map<text, int>": {"a": 1}, "vector<float, 2>": [1.0, 2.5]}
    key = {f"k{index}": pair for index, pair in enumerate(EVERY_TYPE.items())}
    rest = {f"v{index}": pair for index, pair in enumerate((EVERY_TYPE | others).items())}
    columns = ", ".join(f"{name} {kind}" for name, (kind, _) in (key | rest).items())
    for table in ["t", "copy"]:
        web.cql(f"CREATE TABLE {keyspace}.{table} ({columns}, PRIMARY KEY ((k0, k1), {', '.join(list(key)[2:])}))")
    spelled = (value if isinstance(value, str) else json.dumps(value) for _, value in key.values())
    path = "/".join(quote(text, safe="") for text in spelled)
    web.ok("PUT", f"/v1/tables/{keyspace}/t/{path}", json={name: value for name, (_, value) in rest.items()})
    web.ok("POST", f"/v1/load/{keyspace}/copy", data=web("GET", f"/v1/export/{keyspace}/t").content)
    for table in ["t", "copy"]:
        assert web.rows(f"/v1/tables/{keyspace}/{table}/{path}") == [
            {n: value for n, (_, value) in (key | rest).items()}
        ]


def test_long_numbers_lose_no_digit(web, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.t (k bigint PRIMARY KEY, d decimal)")
    digits = "0.12345678901234567890123456789"
    web.ok("PUT", f"/v1/tables/{keyspace}/t/1", data=f'{{"d": {digits}}}')
    insert = f'{{"query": "INSERT INTO {keyspace}.t (k, d) VALUES (?, ?)", "params": [%d, {digits}]}}'
    web.ok("POST", "/v1/query", data=insert % 2)
    web.ok("POST", "/v1/batch", data=f'{{"statements": [{insert % 3}]}}')
    assert [row["d"] for row in web.rows(f"/v1/tables/{keyspace}/t")] == [digits] * 3


def test_odd_keys_and_names_stay_data(web, keyspace):
    odd = 'a", b) VALUES (?, ?); --'
    web.cql(f'CREATE TABLE {keyspace}."Odd" ("select" text, "C" text, "{odd.replace(chr(34), chr(34) * 2)}" text, '
            '"exists" int, PRIMARY KEY ("select", "C"))')  # fmt: skip
    table = f"/v1/tables/{keyspace}/Odd"
    for key in ["a/b", "100%", "a+b c", "?#&=", "' OR 1=1; --", "日本語", "\0", "", "null"]:
        path = f"{table}/{quote('/' + key, safe='')}/{quote(key, safe='')}"
        web.ok("PUT", path, json={odd: key})
        web.ok("PUT", path, params={"if": json.dumps({"exists": None})}, json={"exists": 1})
        assert web.rows(path) == [{"select": "/" + key, "C": key, odd: key, "exists": 1}]
        assert web.rows(table, key=["/" + key, key], columns=odd) == [{odd: key}]
    # Clients take these out of a path.
    web.ok("PUT", table, params={"key": ["..", "."]})
    assert web.rows(table, key="..", columns="C") == [{"C": "."}]


def test_a_change_of_the_table_shows_at_once(web, keyspace, series):
    assert "extra" not in web.rows(f"{series}/a/0/0")[0]
    web.cql(f"ALTER TABLE {keyspace}.t ADD extra int")
    assert "extra" in web.rows(f"{series}/a/0/0")[0]
    [listed] = (entry for entry in web.ok("GET", "/v1/tables")["keyspaces"] if entry["name"] == keyspace)
    assert listed["tables"][0]["columns"][2:4] == [
        {"name": "hour", "type": "int", "kind": "clustering", "order": "asc"},
        {"name": "extra", "type": "int", "kind": "regular", "order": None},
    ]


def test_errors_name_their_cause(web, keyspace, series):
    for status, method, path, body, words in [
        (404, "GET", f"/v1/tables/{keyspace}/nothing/a", None, "no table nothing"),
        (400, "GET", f"{series}/a/1/2/3", None, "%2F"),
        (400, "GET", f"{series}/a/monday", None, "bad value for day"),
        (400, "GET", f"{series}/%ff", None, "UTF-8"),
        (400, "GET", f"{series}?key=%ff", None, "UTF-8"),
        (400, "GET", f"{series}/a/1/2?gt=1", None, "gt is about the clustering column"),
        (400, "GET", f"{series}/a?limt=1", None, "takes no limt"),
        (400, "GET", f"{series}/a?gt=0&gt=1", None, "gt is given twice"),
        (400, "GET", f"{series}/a?limit=0", None, "limit"),
        (400, "GET", f"{series}/a?columns=sensr", None, "did you mean sensor"),
        (400, "PUT", f"{series}/a/1", {"v": 1}, "no value for hour"),
        (400, "PUT", f"{series}/a/1/2", {"day": 2}, "differ on day"),
        (400, "PUT", f"{series}/a/1/2?ttl=", {"v": 1}, "ttl"),
        (400, "PUT", f"{series}/a/1/2?if_exists=true&if_not_exists=true", {"v": 1}, "only one of"),
        (400, "PUT", f"{series}/a/1/2", [1], "must be an object"),
        (403, "PUT", "/v1/tables/system/local/local", {"rack": "r"}, "system keyspace"),
        (405, "POST", f"{series}/a/1/2", {}, "only GET, PUT, DELETE"),
    ]:
        assert words in web.fails(status, method, path, json=body)["message"], path


def test_a_batch_applies_whole_or_not_at_all(web, keyspace, series):
    def batch(*statements):
        return {"json": {"keyspace": keyspace, "statements": [{"query": q, "params": p} for q, p in statements]}}

    insert = "INSERT INTO t (sensor, day, hour, v) VALUES (:sensor, 0, 0, :v)"
    error = web.fails(400, "POST", "/v1/batch", **batch((insert, ["b", 1]), (insert, ["c", "many"])))
    assert "statements[1]: bad value for v" in error["message"]
    assert values(web, f"{series}/b") == []
    web.ok("POST", "/v1/batch", **batch((insert, ["b", 1]), (insert, {"sensor": "c", "v": 2})))
    assert values(web, f"{series}/b") + values(web, f"{series}/c") == [1, 2]
    [verdict] = web.ok("POST", "/v1/batch", **batch((insert + " IF NOT EXISTS", ["b", 9])))["rows"]
    assert (verdict["[applied]"], verdict["v"]) == (False, 1)

    web.cql(f"CREATE TABLE {keyspace}.n (k int PRIMARY KEY, n counter)")
    adding = batch(*[("UPDATE n SET n = n + ? WHERE k = 1", [2])] * 3)["json"]
    web.ok("POST", "/v1/batch", json=adding | {"type": "counter"})
    assert web.rows(f"/v1/tables/{keyspace}/n/1") == [{"k": 1, "n": "6"}]


def test_the_body_may_be_plain_cql(web, keyspace, series):
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}
    text = "\ufeff-- a+b%20\r\nSELECT v FROM t WHERE sensor = 'a';\r\n".encode()
    page = web.ok("POST", "/v1/query", params={"keyspace": keyspace, "page_size": 2}, data=text, headers=as_curl)
    assert page["rows"] == [{"v": 0}, {"v": 1}]
    assert page["page_state"]
    assert web.ok("POST", "/v1/query", data='{"query": "SELECT key FROM system.local"}', headers=as_curl)["rows"]
    assert "UTF-8" in web.fails(400, "POST", "/v1/query", data="SELECT".encode("utf-16"))["message"]


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://example.com"}, {"Origin": "null"}, {"Host": "example.com"}, {"Sec-Fetch-Site": "cross-site"}],
)
def test_other_sites_can_neither_read_nor_write(web, keyspace, series, headers):
    web.fails(403, "POST", "/v1/query", data=f"TRUNCATE {keyspace}.t", headers=headers)
    web.fails(403, "POST", f"/v1/load/{keyspace}/t", data='{"sensor": "x", "day": 0, "hour": 0}', headers=headers)
    web.fails(403, "GET", series, headers=headers)
    assert len(web.ok("GET", series, headers={"Origin": web.url})["rows"]) == 12


def test_activity_counts_each_nodes_requests_in_both_protocols(web, three, session):
    def counts():
        nodes = web.ok("GET", "/v1/activity")["nodes"]
        assert sorted(node["address"] for node in nodes) == [node.link for node in three]
        return [sum(node[kind]["count"] for node in nodes) for kind in ("reads", "writes")]

    session.execute("CREATE TABLE t (k int PRIMARY KEY)")
    reads, writes = counts()
    for key in range(20):
        session.execute(f"INSERT INTO t (k) VALUES ({key})")
    for key in range(7):
        web.rows(f"/v1/tables/{session.keyspace}/t/{key}")
    assert counts() == [reads + 7, writes + 20]


def test_the_manuals_commands_work(own_nodes, tmp_path):
    [node] = own_nodes.add(1)
    manual = (Path(__file__).parents[1] / "docs/http.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)).replace("127.0.0.1:9080", node.http)
    strict = 'curl() { command curl --disable --silent --noproxy "*" --fail "$@"; }\n'
    run = subprocess.run(["bash", "-ec", strict + script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.endswith('{"rows":3}\n')
    assert '"id":7,"state":"paid","total":"12.50"' in (tmp_path / "orders.jsonl").read_text()
