"""Starts, settles and stops a cluster of either server, and reads what its processes cost."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

PATIENCE = 900  # seconds


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")


class Server(ABC):
    name: str
    needs_warm_up: bool
    subnet: str

    def __init__(self, home: Path, nodes: int) -> None:
        self.home = home
        self.addresses = [f"{self.subnet}.{node}" for node in range(1, nodes + 1)]
        self.pids: list[int] = []

    @abstractmethod
    def start(self) -> None:
        """Returns when every node serves."""

    @abstractmethod
    def stop(self) -> None:
        """Ends whatever `start` began, even if it failed half way."""

    @abstractmethod
    def settle(self, keyspace: str) -> None:
        """Flushes, and waits until compaction is idle, so that writes are charged all their work."""

    @abstractmethod
    def grow(self) -> None:
        """Adds a node, and returns when the old owners have freed their space."""

    @abstractmethod
    def shrink(self) -> None:
        """Retires the node that was added last."""

    @abstractmethod
    def last_node_away(self) -> AbstractContextManager[None]:
        """The last node misses what is written meanwhile, and no hint brings it."""

    @abstractmethod
    def repair(self, keyspace: str) -> None:
        """Compares all the data of all replicas, and returns when they agree."""

    @contextmanager
    def running(self) -> Iterator[None]:
        for address in self.addresses:
            with socket.socket() as probe:
                if probe.connect_ex((address, 9042)) == 0:
                    raise OSError(f"something already listens on {address}:9042; stop it first")
        self.home.mkdir()
        try:
            self.start()
            yield
        finally:
            self.stop()
            shutil.rmtree(self.home)

    def table_files(self) -> list[Path]:
        return [path for path in self.home.rglob("*") if path.suffix in (".table", ".db")]

    def fill_page_cache(self) -> None:
        """Some machines evict idle pages although memory is free, which would make a test of the disk."""
        for path in self.table_files():
            with suppress(FileNotFoundError), path.open("rb", buffering=0) as file:
                while file.read(1 << 20):
                    pass

    def cpu_seconds(self) -> float:
        return sum(self.cpu_seconds_of_each())

    def cpu_seconds_of_each(self) -> list[float]:
        """User and system time so far, of all threads of each node."""
        # The command's name may hold spaces, so fields are counted from its closing bracket.
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.pids]
        return [(int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK") for stat in stats]


class Gyre(Server):
    name = "gyre"
    needs_warm_up = False
    subnet = "127.0.6"

    def __init__(self, binary: Path, home: Path, nodes: int, *options: str) -> None:
        super().__init__(home, nodes)
        self.binary = str(binary)
        self.options = options
        self.rows_sent = 0  # by the last repair
        self.processes: list[subprocess.Popen[bytes]] = []
        self.http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def start(self) -> None:
        self.launch(self.addresses)

    def launch(self, addresses: list[str]) -> None:
        """Starts these nodes all at once, and returns when they are ready."""
        for address in addresses:
            options = ["--dir", str(self.home / address), "--listen", address, "--join", self.addresses[0]]
            command = [self.binary, "serve", *self.options, *options]
            self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
            self.pids.append(self.processes[-1].pid)
        for process in self.processes[-len(addresses) :]:
            # A node prints its one line of output when it is ready.
            if not (process.stdout and process.stdout.readline()):
                raise subprocess.CalledProcessError(process.wait(), process.args)

    def call(self, address: str, route: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with self.http.open(f"http://{address}:9080/v1/{route}", data, PATIENCE) as response:
            return json.load(response)

    def admin(self, *words: str, node: int = 0) -> bytes:
        command = [self.binary, *words, "--host", self.addresses[node]]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def wait_to_see(self, nodes: int) -> None:
        def sees(address: str) -> bool:
            time.sleep(0.02)
            return [node["up"] for node in self.call(address, "cluster")["nodes"]].count(True) == nodes

        wait_until(lambda: all(map(sees, self.addresses)), f"{nodes} nodes to be up")

    @contextmanager
    def last_node_away(self) -> Iterator[None]:
        self.processes[-1].terminate()
        self.processes.pop().communicate()
        self.pids.pop()
        away = self.addresses.pop()
        self.wait_to_see(len(self.addresses))
        yield
        for node in range(len(self.addresses)):
            self.admin("hints", "--drop", node=node)
        self.addresses.append(away)
        self.launch([away])
        self.wait_to_see(len(self.addresses))

    def repair(self, keyspace: str) -> None:
        report = json.loads(self.admin("repair", keyspace, "--json"))
        print(f"  {report}", file=sys.stderr)
        self.rows_sent = report["rows_sent"]

    def grow(self) -> None:
        self.addresses.append(f"{self.subnet}.{len(self.addresses) + 1}")
        self.launch(self.addresses[-1:])
        self.admin("tasks", "--watch", str(self.call(self.addresses[0], "tasks")["tasks"][-1]["id"]))

    def shrink(self) -> None:
        self.admin("decommission", self.addresses[-1], "--yes")
        self.processes.pop().communicate()
        self.pids.pop()
        shutil.rmtree(self.home / self.addresses.pop())

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()

    def settle(self, keyspace: str) -> None:
        for route, body in (("flush", {"keyspace": keyspace}), ("compact", {"wait_only": True})):
            for address in self.addresses:
                self.call(address, route, body)


class Cassandra(Server):
    name = "cassandra"
    needs_warm_up = True
    subnet = "127.0.5"

    def __init__(self, home: Path, nodes: int, settings: Mapping[str, object] | None = None) -> None:
        super().__init__(home, nodes)
        self.settings = settings or {}

    def script(self, *words: str) -> str:
        command = [sys.executable, str(Path(__file__).with_name("cassandra")), "--dir", str(self.home), *words]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def nodetool(self, *words: str) -> list[str]:
        """Each node's answer. The tool is a process of its own, so it is not charged to the server."""
        nodes = range(1, len(self.addresses) + 1)
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda node: self.script("nodetool", "--node", str(node), "--", *words), nodes))

    def start(self) -> None:
        self.script("start", "--nodes", str(len(self.addresses)), "--set", json.dumps(self.settings))
        self.find_pids()

    def find_pids(self) -> None:
        self.pids = [int(pid) for pid in self.script("pids").split()]

    def stop(self) -> None:
        self.script("stop", "--wipe")

    def settle(self, keyspace: str) -> None:
        self.nodetool("flush", keyspace)
        # Answering nodetool costs the server something, so it is asked only once it looks idle.
        wait_until(lambda: self.is_quiet() and not self.is_compacting(), "Cassandra's compactions")

    def grow(self) -> None:
        self.script("add")
        self.nodetool("cleanup")
        self.find_pids()
        self.addresses.append(f"{self.subnet}.{len(self.addresses) + 1}")

    def shrink(self) -> None:
        self.script("nodetool", "--node", str(len(self.addresses)), "--", "decommission")
        self.addresses.pop()

    @contextmanager
    def last_node_away(self) -> Iterator[None]:
        """Needs `hinted_handoff_enabled: false`. The node is not restarted, which would cost it its compiled code."""

        def switch(command: str, up: int) -> None:
            self.script("nodetool", "--node", str(len(self.addresses)), "--", command)
            wait_until(lambda: self.script("nodetool", "--", "status").count("\nUN ") == up, f"{up} nodes to be up")

        switch("disablegossip", len(self.addresses) - 1)
        yield
        switch("enablegossip", len(self.addresses))
        wait_until(lambda: not any("\nDN " in status for status in self.nodetool("status")), "all nodes to be up")

    def repair(self, keyspace: str) -> None:
        self.script("nodetool", "--", "repair", "--full", keyspace)

    def is_quiet(self) -> bool:
        before = self.cpu_seconds()
        time.sleep(0.5)
        return self.cpu_seconds() - before < 0.1 * len(self.pids)

    def is_compacting(self) -> bool:
        # Running compactions are listed in a table that has a column of progress.
        answers = self.nodetool("compactionstats")
        return any(not re.search(r"pending tasks:?\s+0\b", text) or "progress" in text for text in answers)
