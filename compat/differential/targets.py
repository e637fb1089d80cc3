"""What scripts are run on: Cassandra, one node of Gyre, or three whose replicas differ."""

import contextlib
import hashlib
import http.client
import json
import pickle
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from nodes import PATIENCE, Node, Nodes, wait_until

from .client import ALL, ONE, QUORUM, Answer, Client, Exchange, abreast
from .queries import WHOLE_PAGE
from .script import Script, Statement, Step, Upkeep


class Target(Protocol):
    def run(self, scripts: list[Script]) -> list[list[Answer]]:
        """Runs each script in a fresh keyspace, and gives an answer for each of its statements."""


def create_keyspace(client: Client, script: Script, replicas: int) -> None:
    client.must(f"DROP KEYSPACE IF EXISTS {script.keyspace}")
    replication = {"class": "SimpleStrategy", "replication_factor": replicas}
    client.must(f"CREATE KEYSPACE {script.keyspace} WITH replication = {replication}")


class Cassandra:
    """It answers in one page and is never flushed, which makes it the plainer witness, and far cheaper."""

    def __init__(self, address: str, cache: Path | None = None) -> None:
        self.address, self.cache = address, cache

    def run(self, scripts: list[Script]) -> list[list[Answer]]:
        return abreast([self.recall(script) for script in scripts])

    def recall(self, script: Script) -> Exchange[list[Answer]]:
        if not self.cache:
            return (yield from self.ask(script))
        path = self.cache / f"{script.keyspace}-{hashlib.sha256(repr(script).encode()).hexdigest()[:16]}"
        if path.exists():
            answers: list[Answer] = pickle.loads(zlib.decompress(path.read_bytes()))
            return answers
        answers = yield from self.ask(script)
        self.cache.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_bytes(zlib.compress(pickle.dumps(answers), 1))
        path.with_suffix(".new").rename(path)
        return answers

    def ask(self, script: Script) -> Exchange[list[Answer]]:
        answers = []
        with Client(self.address) as client:
            create_keyspace(client, script, 1)
            client.must(f"USE {script.keyspace}")
            for statement in script.statements():
                whole = statement._replace(page_size=statement.page_size and WHOLE_PAGE)
                answers.append((yield from client.run(whole, ONE)))
            client.must(f"DROP KEYSPACE {script.keyspace}")
        return answers


def call(node: Node, method: str, path: str, **body: str) -> Any:
    with contextlib.closing(http.client.HTTPConnection(node.http, timeout=PATIENCE)) as connection:
        connection.request(
            method, f"/v1/{path}", json.dumps(body) if body else None, {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        if response.status != 200:
            raise ConnectionError(f"{method} /v1/{path} on {node.address}: {response.read().decode()}")
        return json.load(response)


def spells(script: Script) -> Iterator[Script]:
    steps: list[Step] = []
    for step in [*script.steps, Upkeep.CHANGEOVER]:
        if step is Upkeep.CHANGEOVER:
            yield Script(script.keyspace, steps)
            steps = []
        else:
            steps.append(step)


class Gyre:
    """With three nodes, spells go round: all up and at ALL, then at QUORUM with each node down in turn."""

    def __init__(self, nodes: Nodes) -> None:
        self.nodes = nodes
        self.down: Node | None = None
        # Of the tables that were read on each replica alone after a changeover.
        self.tables_probed = self.tables_diverged = 0

    def run(self, scripts: list[Script]) -> list[list[Answer]]:
        with Client(self.nodes[0].cql) as client:
            for script in scripts:
                create_keyspace(client, script, len(self.nodes))
        answers: list[list[Answer]] = [[] for _ in scripts]
        for turn, spell in enumerate(zip(*map(spells, scripts), strict=True)):
            if len(self.nodes) > 1 and turn > 0:
                self.change_over([None, *self.nodes][turn % 4], scripts)
            plays = [self.play(part, turn + number) for number, part in enumerate(spell)]
            for so_far, more in zip(answers, abreast(plays)):
                so_far += more
        self.change_over(None, scripts)
        with Client(self.nodes[0].cql) as client:
            for script in scripts:
                client.must(f"DROP KEYSPACE {script.keyspace}")
        return answers

    def play(self, spell: Script, turn: int) -> Exchange[list[Answer]]:
        up, answers = [node for node in self.nodes if node is not self.down], []
        with Client(up[turn % len(up)].cql) as client:
            client.must(f"USE {spell.keyspace}")
            for number, step in enumerate(spell.steps):
                if isinstance(step, Statement):
                    answers.append((yield from client.run(step, QUORUM if self.down else ALL)))
                else:
                    call(up[number % len(up)], "POST", step.value, keyspace=spell.keyspace)
        return answers

    def change_over(self, next_down: Node | None, scripts: list[Script]) -> None:
        if back := self.down:
            others = [node for node in self.nodes if node is not back]
            for node in others:
                call(node, "DELETE", "hints")
            back.restart()
            wait_until(self.all_are_up, f"{back.address} to be seen")
            self.probe(back, others[0], scripts)
        self.down = next_down
        if next_down:
            next_down.kill()

    def all_are_up(self) -> bool:
        return all(member["up"] for node in self.nodes for member in call(node, "GET", "cluster")["nodes"])

    def probe(self, first: Node, second: Node, scripts: list[Script]) -> None:
        """A read at ONE is answered by the coordinator's own replica, and mends nothing."""
        with Client(first.cql) as one, Client(second.cql) as other:
            for script in scripts:
                for step in script.steps[:16]:
                    if isinstance(step, Statement) and step.cql.startswith("CREATE TABLE"):
                        scan = Statement(f"SELECT * FROM {script.keyspace}.{step.tables[0]}")
                        mine, theirs = abreast([one.run(scan, ONE), other.run(scan, ONE)])
                        self.tables_probed += 1
                        self.tables_diverged += mine.error is theirs.error is None and mine.cells != theirs.cells


@contextlib.contextmanager
def start_gyre(home: Path, count: int) -> Iterator[Gyre]:
    home.mkdir()
    with Nodes(home) as nodes:
        nodes.add(count)
        gyre = Gyre(nodes)
        wait_until(gyre.all_are_up, "the nodes to see each other")
        yield gyre
