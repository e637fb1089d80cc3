"""Times the same work through the shell and through HTTP, on a small table and on one ten times the size."""

import http.client
import json
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from change import timed
from report import machine, markdown
from servers import Gyre

SIZES = [100_000, 1_000_000]
SENSORS = 1000
REQUESTS = 5000


@dataclass
class Doors:
    seconds: dict[str, list[float]] = field(default_factory=dict)

    def table(self) -> str:
        lines = [[name, *(f"{took:.2f} s" for took in times)] for name, times in self.seconds.items()]
        return f"{markdown(['', *(f'{rows:,} rows' for rows in SIZES)], lines)}\n\nThree nodes at RF 3; {machine()}."


def write_csv(path: Path, rows: int) -> None:
    dice = random.Random(rows)
    with path.open("w") as file:
        for row in range(rows):
            file.write(f"sensor {row % SENSORS},{row},{dice.random()},{dice.randbytes(12).hex()}\n")


def jobs(server: Gyre, table: str, rows: int, source: Path) -> dict[str, Callable[[], None]]:
    """In this order. Each raises if its answer is wrong."""

    lines = source.with_suffix(".jsonl")

    def shell(statement: str, expected: int) -> None:
        command = [server.binary, "shell", "--host", server.addresses[0], "--format", "csv", "-e", statement]
        check(subprocess.run(command, check=True, capture_output=True).stdout.count(b"\n"), expected)

    def post(connection: http.client.HTTPConnection, **request: object) -> Any:
        connection.request("POST", "/v1/query", json.dumps(request).encode())
        return json.load(connection.getresponse())

    def scan() -> None:
        connection, state, count = http.client.HTTPConnection(server.addresses[0], 9080), None, 0
        while state or not count:
            page = post(connection, query=f"SELECT * FROM {table}", page_size=5000, page_state=state)
            state, count = page["page_state"], count + len(page["rows"])
        check(count, rows)

    def export() -> None:
        connection = http.client.HTTPConnection(server.addresses[0], 9080)
        connection.request("GET", f"/v1/export/{table.replace('.', '/')}")
        lines.write_bytes(connection.getresponse().read())
        check(lines.read_bytes().count(b"\n"), rows)

    def load() -> None:
        connection = http.client.HTTPConnection(server.addresses[0], 9080)
        connection.request("POST", f"/v1/load/{table.replace('.', '/')}", lines.read_bytes())
        check(json.load(connection.getresponse())["rows"], rows)

    def count() -> None:
        answer = server.call(server.addresses[0], "query", {"query": f"SELECT count(*) FROM {table}"})
        check(int(answer["rows"][0]["count"]), rows)

    def one_by_one(query: str, expected: int) -> None:
        connection = http.client.HTTPConnection(server.addresses[0], 9080)
        for row in range(0, rows, rows // REQUESTS):
            check(len(post(connection, query=query, params=[f"sensor {row % SENSORS}", row])["rows"]), expected)

    where = "WHERE sensor = ? AND at = ?"
    return {
        "Shell: `COPY FROM`": lambda: shell(f"COPY {table} (sensor, at, value, note) FROM '{source}'", 0),
        "Shell: all rows as CSV": lambda: shell(f"SELECT * FROM {table}", rows + 1),
        "HTTP: all rows, in pages": scan,
        "HTTP: `count(*)`": count,
        "HTTP: export as JSON Lines": export,
        f"HTTP: {REQUESTS:,} reads, one by one": lambda: one_by_one(f"SELECT * FROM {table} {where}", 1),
        f"HTTP: {REQUESTS:,} writes, one by one": lambda: one_by_one(f"UPDATE {table} SET value = 0 {where}", 0),
        "HTTP: load those lines again": load,
    }


def check(got: int, expected: int) -> None:
    if got != expected:
        raise ValueError(f"expected {expected}, got {got}")


def measure(binary: Path, scratch: Path) -> Doors:
    figures, server = Doors(), Gyre(binary, scratch / "gyre", 3)
    with server.running():
        server.call(server.addresses[0], "query", {"query": "CREATE KEYSPACE doors"})
        for rows in SIZES:
            table, source = f"doors.rows_{rows}", scratch / "rows.csv"
            columns = "sensor text, at int, value double, note text, PRIMARY KEY (sensor, at)"
            server.call(server.addresses[0], "query", {"query": f"CREATE TABLE {table} ({columns})"})
            write_csv(source, rows)
            for name, job in jobs(server, table, rows, source).items():
                figures.seconds.setdefault(name, []).append(timed(job))
    return figures
