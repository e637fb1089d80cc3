"""Starts, settles and stops a cluster of either server, and reads what its processes cost."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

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

    def cpu_seconds(self) -> float:
        """User and system time so far, of all threads of all nodes."""
        # The command's name may hold spaces, so fields are counted from its closing bracket.
        stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in self.pids]
        return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


class Gyre(Server):
    name = "gyre"
    needs_warm_up = False
    subnet = "127.0.6"

    def __init__(self, binary: Path, home: Path, nodes: int, *options: str) -> None:
        super().__init__(home, nodes)
        self.command = [str(binary), "serve", *options]
        self.processes: list[subprocess.Popen[bytes]] = []
        self.http = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def start(self) -> None:
        for address in self.addresses:
            join = ["--join", self.addresses[0]] if self.processes else []
            command = [*self.command, "--dir", str(self.home / address), "--listen", address, *join]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, env={"GYRE_LOG": "warn"} | os.environ)
            self.processes.append(process)
            self.pids.append(process.pid)
            # A node prints its one line of output when it is ready.
            if not (process.stdout and process.stdout.readline()):
                raise subprocess.CalledProcessError(process.wait(), command)

    def stop(self) -> None:
        for process in self.processes:
            process.kill()
            process.communicate()

    def settle(self, keyspace: str) -> None:
        steps = {"flush": f'{{"keyspace": "{keyspace}"}}', "compact": '{"wait_only": true}'}
        for route, body in steps.items():
            for address in self.addresses:
                url = f"http://{address}:9080/v1/{route}"
                request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
                self.http.open(request, timeout=PATIENCE).close()


class Cassandra(Server):
    name = "cassandra"
    needs_warm_up = True
    subnet = "127.0.5"

    def script(self, *words: str) -> str:
        command = [sys.executable, str(Path(__file__).with_name("cassandra")), "--dir", str(self.home), *words]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def nodetool(self, *words: str) -> list[str]:
        """Each node's answer. The tool is a process of its own, so it is not charged to the server."""
        nodes = range(1, len(self.addresses) + 1)
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda node: self.script("nodetool", "--node", str(node), "--", *words), nodes))

    def start(self) -> None:
        self.script("start", "--nodes", str(len(self.addresses)))
        self.pids = [int(pid) for pid in self.script("pids").split()]

    def stop(self) -> None:
        self.script("stop", "--wipe")

    def settle(self, keyspace: str) -> None:
        self.nodetool("flush", keyspace)
        # Answering nodetool costs the server something, so it is asked only once it looks idle.
        wait_until(lambda: self.is_quiet() and not self.is_compacting(), "Cassandra's compactions")

    def is_quiet(self) -> bool:
        before = self.cpu_seconds()
        time.sleep(0.5)
        return self.cpu_seconds() - before < 0.1 * len(self.pids)

    def is_compacting(self) -> bool:
        # Running compactions are listed in a table that has a column of progress.
        answers = self.nodetool("compactionstats")
        return any(not re.search(r"pending tasks:?\s+0\b", text) or "progress" in text for text in answers)
