"""A file is loaded through the shell, and the driver must find it through every node."""

import csv
import os
import random
from datetime import datetime, timedelta
from pathlib import Path

from cassandra.query import SimpleStatement
from nodes import gyre

COLUMNS = {
    "origin": "text",
    **dict.fromkeys(["year", "month", "day", "hour"], "int"),
    **dict.fromkeys(["temp", "dewp", "humid"], "double"),
    "wind_dir": "int",
    **dict.fromkeys(["wind_speed", "wind_gust", "precip", "pressure", "visib"], "double"),
    "time_hour": "timestamp",
}


def moment(text):
    """The driver gives times in UTC, without a zone."""
    return datetime.fromisoformat(text.removesuffix("Z"))


def make_up(path):
    """A file in the shape of the `weather` table of nycflights13."""
    chance = random.Random(2013)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for origin in ("EWR", "JFK", "LGA"):
            for hour in range(1300):
                at = moment("2013-01-01T06:00:00Z") + timedelta(hours=hour)
                readings = [
                    chance.choice(["NA", chance.randrange(360) if kind == "int" else chance.uniform(-10, 90)])
                    for kind in list(COLUMNS.values())[5:-1]
                ]
                writer.writerow([origin, at.year, at.month, at.day, at.hour, *readings, f"{at.isoformat()}Z"])
    return path


def read(path):
    parsers = [{"text": str, "int": int, "double": float, "timestamp": moment}[kind] for kind in COLUMNS.values()]
    with path.open(newline="") as file:
        records = list(csv.reader(file))[1:]
    return [tuple(None if text == "NA" else parse(text) for parse, text in zip(parsers, row)) for row in records]


def key(row):
    return row[0], row[-1]


def test_every_node_agrees_with_the_file(session, three, tmp_path):
    path = Path(os.environ.get("WEATHER_CSV") or make_up(tmp_path / "weather.csv"))
    definitions = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
    session.execute(f"CREATE TABLE weather ({definitions}, PRIMARY KEY ((origin), time_hour))")
    copy = f"COPY weather FROM '{path}' WITH HEADER = true AND NULL = 'NA'"
    gyre("shell", "--host", three[1].cql, "-k", session.keyspace, "-e", copy)
    three[2].admin("flush", session.keyspace)

    rows = sorted(read(path), key=key)
    bounds = (moment("2013-01-10T00:00:00Z"), moment("2013-02-20T00:00:00Z"))
    within = [row for row in rows if row[0] == "JFK" and bounds[0] <= row[-1] < bounds[1]]
    select = f"SELECT {', '.join(COLUMNS)} FROM weather"
    where = "WHERE origin = 'JFK' AND time_hour >= %s AND time_hour < %s"
    assert len(within) > 700

    def ask(host, cql, values=None):
        return [tuple(row) for row in session.execute(SimpleStatement(cql, fetch_size=700), values, host=host)]

    for host in session.cluster.metadata.all_hosts():
        assert sorted(ask(host, select), key=key) == rows
        assert ask(host, f"{select} {where}", bounds) == within
        assert ask(host, f"{select} {where} ORDER BY time_hour DESC", bounds) == within[::-1]
        assert ask(host, "SELECT count(*) FROM weather") == [(len(rows),)]
        assert ask(host, f"SELECT count(*) FROM weather {where}", bounds) == [(len(within),)]
