"""Starts fifty nodes at once, and measures how soon they agree on one ring and what they cost idle."""

import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from report import machine, markdown
from servers import Gyre, wait_until

NODES = 50
SETTLING_SECONDS = 15
IDLE_SECONDS = 20


@dataclass(frozen=True)
class Crowd:
    seconds: float
    sent_bytes_per_second: float
    idle_cpu_percent: float

    def table(self) -> str:
        lines = [
            ["From the first start until all show the same ring", f"{self.seconds:.1f} s"],
            ["Sent by an idle node, TCP payload", f"{self.sent_bytes_per_second / 1024:.1f} KiB/s"],
            ["CPU of an idle node", f"{self.idle_cpu_percent:.2f}% of a core"],
        ]
        return markdown([f"{NODES} nodes on loopback", machine()], lines)


def agree(server: Gyre) -> bool:
    rings = [server.call(address, "ring") for address in server.addresses]
    return all(ring == rings[0] for ring in rings) and len({token["id"] for token in rings[0]["tokens"]}) == NODES


def link_bytes(server: Gyre) -> int:
    """All that the nodes have sent each other over the connections that are open."""
    ends = f"( src {server.subnet}.0/24 and sport = :9070 ) or ( dst {server.subnet}.0/24 and dport = :9070 )"
    sockets = subprocess.run(["ss", "--tcp", "--info", "--numeric", ends], check=True, capture_output=True, text=True)
    return sum(map(int, re.findall(r"bytes_sent:(\d+)", sockets.stdout)))


def measure(binary: Path, scratch: Path) -> Crowd:
    server = Gyre(binary, scratch / "gyre", NODES, "--memory", "128MiB")
    began = time.monotonic()
    with server.running():
        wait_until(lambda: agree(server), "one ring")
        seconds = time.monotonic() - began
        time.sleep(SETTLING_SECONDS)
        sent, cpu = link_bytes(server), server.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        sent, cpu = link_bytes(server) - sent, server.cpu_seconds() - cpu
        return Crowd(seconds, sent / NODES / IDLE_SECONDS, 100 * cpu / NODES / IDLE_SECONDS)
