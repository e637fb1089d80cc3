"""The Python driver, as ../README.md describes."""

import functools
import sys

from cassandra import ConsistencyLevel, DriverException
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable
from cassandra.connection import ConnectionException

profile = ExecutionProfile(consistency_level=ConsistencyLevel.QUORUM, request_timeout=60)
cluster = Cluster([sys.argv[1]], int(sys.argv[2]), execution_profiles={EXEC_PROFILE_DEFAULT: profile})
session = cluster.connect(wait_for_all_pools=True)
session.default_fetch_size = 10
prepare = functools.cache(session.prepare)


def answer(request: str, *words: str) -> str:
    if request == "cql":
        session.execute(" ".join(words))
        return "done"
    if request == "put":
        insert = prepare(f"INSERT INTO {words[0]} (k, c, tags, scores, home) VALUES (?, ?, ?, ?, ?)")
        k, c = int(words[1]), int(words[2])
        result = session.execute(insert, (k, c, {"a", "b"}, {"x": c}, (c,)))
        return str(result.response_future.coordinator_host.address)
    if request == "scan":
        result = session.execute(prepare(f"SELECT * FROM {words[0]} WHERE k = ?"), (int(words[1]),))
        pages = [result.current_rows]
        while result.has_more_pages:
            result.fetch_next_page()
            pages.append(result.current_rows)
        rows = [f"{row.c}/{','.join(row.tags)}/{row.scores['x']}/{row.home.floor}" for page in pages for row in page]
        return " ".join([str(len(pages)), ",".join(result.column_names), *rows])
    return ",".join(sorted(cluster.metadata.keyspaces[words[0]].tables[words[1]].columns))


for line in sys.stdin:
    try:
        print(answer(*line.split()), flush=True)
    except (DriverException, NoHostAvailable, ConnectionException) as error:
        print("error", repr(error), flush=True)
cluster.shutdown()
