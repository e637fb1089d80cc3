"""Runs Gyre nodes as drivers expect them: an address for each, and one CQL port for all."""

import json
import os
import random
import select
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

BINARY = os.environ.get("GYRE_BINARY") or str(Path(__file__).parents[1] / "target/debug/gyre")
# Far more than anything takes. It is there to end a hang, not to judge speed.
PATIENCE = 90  # seconds


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def gyre(*arguments: str) -> str:
    command = [BINARY, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=PATIENCE).stdout


class Node:
    def __init__(self, directory: Path, address: str, options: list[str]) -> None:
        self.address = address
        self.command = [BINARY, "serve", f"--dir={directory}", f"--listen={address}", "--memory=256MiB", "--threads=2"]
        self.cql = self.http = self.link = ""
        self.process = subprocess.Popen([*self.command, *options], stdout=subprocess.PIPE, text=True)

    def wait_until_ready(self) -> None:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"{self.address} did not get ready")
        line = self.process.stdout.readline()
        if not line:
            raise subprocess.CalledProcessError(self.process.wait(), self.command)
        self.cql, self.http, self.link = (word for word in line.split() if word.startswith(self.address))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()

    def restart(self) -> None:
        self.kill()
        self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, text=True)
        self.wait_until_ready()

    def admin(self, *arguments: str) -> str:
        return gyre(*arguments, f"--host={self.http}")

    def report(self, *arguments: str) -> Any:
        return json.loads(self.admin(*arguments, "--json"))

    def is_idle(self) -> bool:
        return all(task["state"] not in ("queued", "running") for task in self.report("tasks")["tasks"])

    def sees(self, other: "Node") -> bool:
        return any(member["up"] and member["address"] == other.address for member in self.report("status")["nodes"])


class Nodes(list[Node]):
    """Every node that was started, in that order. Leaving the `with` block kills them."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.subnet = f"127.0.{random.randrange(20, 100)}"
        with socket.create_server((f"{self.subnet}.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]

    def add(self, count: int, *options: str) -> list[Node]:
        """Joins nodes all at once. The very first founds the cluster."""
        if not self and count > 1:
            return self.add(1, *options) + self.add(count - 1, *options)
        ports = [f"--cql-port={self.port}", "--http-port=0", "--link-port=0"]
        join = [f"--join={node.link}" for node in self if node.process.poll() is None]
        for _ in range(count):
            address = f"{self.subnet}.{len(self) + 1}"
            self.append(Node(self.home / address, address, [*ports, *join, *options]))
        for node in self[-count:]:
            node.wait_until_ready()
        return self[-count:]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in self:
            node.kill()
