"""One session lives through every node being exchanged, and through a node's death."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cassandra.concurrent import execute_concurrent_with_args
from nodes import PATIENCE, wait_until

KEYS = 1200
CLIENTS = 4


class Ledger:
    """A table, and what it must hold. Each key has one client, so a quorum read has one right answer."""

    def __init__(self, session):
        session.execute("CREATE KEYSPACE bank")
        session.execute("CREATE TABLE bank.ledger (key int PRIMARY KEY, version bigint)")
        self.session = session
        self.insert = session.prepare("INSERT INTO bank.ledger (key, version) VALUES (?, ?)")
        self.delete = session.prepare("DELETE FROM bank.ledger WHERE key = ?")
        self.select = session.prepare("SELECT version FROM bank.ledger WHERE key = ?")
        self.rows = dict.fromkeys(range(KEYS), 0)
        self.answered = [0] * CLIENTS
        execute_concurrent_with_args(session, self.insert, self.rows.items())

    def client(self, number, ends):
        while not ends.is_set():
            key = random.randrange(number, KEYS, CLIENTS)
            # The upper half is only read, so nothing but a change of the ring can carry it over.
            action = random.choice(["write", "write", "delete", "read"]) if key < KEYS // 2 else "read"
            if action == "write":
                self.rows[key] = random.getrandbits(60)
                self.session.execute(self.insert, (key, self.rows[key]))
            elif action == "delete":
                self.rows.pop(key, None)
                self.session.execute(self.delete, [key])
            row = self.session.execute(self.select, [key]).one()
            assert (row and row.version) == self.rows.get(key), f"key {key} after a {action}"
            self.answered[number] += 1 if action == "read" else 2

    @contextmanager
    def under_load(self):
        """Gives a function that waits for more answers. An error or a wrong answer fails the test."""
        ends = threading.Event()
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self.client, number, ends) for number in range(CLIENTS)]

            def keep_going():
                goal = sum(self.answered) + 300
                wait_until(lambda: sum(self.answered) > goal or any(c.done() for c in clients), "the clients")

            try:
                keep_going()
                yield keep_going
                keep_going()
            finally:
                ends.set()
                for client in clients:
                    client.result()
        print(f"{sum(self.answered)} requests were answered rightly")
        assert dict(self.session.execute("SELECT key, version FROM bank.ledger").all()) == self.rows


def wait_for_pools(session, nodes):
    addresses = {node.address for node in nodes}
    wait_until(lambda: {host.address for host in session.get_pool_state()} == addresses, f"pools to {addresses}")


def test_one_node_becomes_three_then_six_then_three_others(own_nodes, connect):
    (first,) = own_nodes.add(1)
    session = connect(first)
    with Ledger(session).under_load() as keep_going:
        for count in (2, 3):
            own_nodes.add(count)
            wait_for_pools(session, own_nodes)
            keep_going()
        old, new = own_nodes[:3], own_nodes[3:]
        first.admin("decommission", *(node.address for node in old), "--yes")
        assert [node.process.wait(PATIENCE) for node in old] == [0, 0, 0]
        wait_for_pools(session, new)


def test_each_node_in_turn_is_killed_or_stopped_and_returns(own_nodes, connect):
    a, b, c = own_nodes.add(3)
    session = connect(a)
    with Ledger(session).under_load() as keep_going:
        for node, stop in [(a, a.process.kill), (b, b.process.terminate), (c, c.process.kill)]:
            stop()
            node.process.wait(PATIENCE)
            keep_going()
            node.restart()
            wait_until(lambda: all(x.sees(y) for x in own_nodes for y in own_nodes), "the nodes to see each other")
            wait_for_pools(session, own_nodes)
            keep_going()
