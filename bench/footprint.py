"""Measures how soon an empty node answers, and how much memory it takes idle and under load."""

import re
import socket
import statistics
import struct
import time
from dataclasses import dataclass
from pathlib import Path

from report import machine, markdown
from servers import Gyre
from workloads import KEYSPACE, generate

MEMORY_MIB = 128
ROW_BYTES = 8 + 5 * 40
STARTS = 5


@dataclass(frozen=True)
class Footprint:
    first_answer_ms: float
    idle_mib: float
    rows: int
    peak_mib: float

    def table(self) -> str:
        load = f"{self.rows:,} rows, ten times `--memory {MEMORY_MIB}MiB`"
        lines = [
            [f"From exec to the first CQL answer, median of {STARTS} empty nodes", f"{self.first_answer_ms:.0f} ms"],
            ["Resident when idle", f"{self.idle_mib:.1f} MiB"],
            [f"Peak resident while loading and reading {load}", f"{self.peak_mib:.1f} MiB"],
        ]
        return markdown(["Footprint", machine()], lines)


def resident_mib(server: Gyre, field: str) -> float:
    status = Path(f"/proc/{server.pids[0]}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+) kB", status)[0]) / 1024


def query(address: str) -> None:
    """Opens a session and reads `system.local`, as a driver first does."""
    cql = b"SELECT host_id FROM system.local"
    startup = (0x01, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0", 0x02)
    select = (0x07, struct.pack(">I", len(cql)) + cql + b"\0\x01\0", 0x08)
    with socket.create_connection((address, 9042), timeout=10) as connection, connection.makefile("rb") as answers:
        for opcode, body, expected in (startup, select):
            connection.sendall(struct.pack(">BBHBI", 4, 0, 0, opcode, len(body)) + body)
            answered, length = struct.unpack(">4xBI", answers.read(9))
            answer = answers.read(length)
            if answered != expected:
                raise ConnectionError(f"{address} answered {answer!r}")


def measure(binary: Path, scratch: Path) -> Footprint:
    starts, idle = [], []
    for _ in range(STARTS):
        empty = Gyre(binary, scratch / "empty", 1)
        began = time.monotonic()
        with empty.running():
            query(empty.addresses[0])
            starts.append((time.monotonic() - began) * 1000)
            time.sleep(2)
            idle.append(resident_mib(empty, "VmRSS"))

    rows = 10 * MEMORY_MIB * 2**20 // ROW_BYTES
    small = Gyre(binary, scratch / "small", 1, "--memory", f"{MEMORY_MIB}MiB")
    with small.running():
        generate(binary, small, "insert", keyspace=KEYSPACE, rows=rows)
        generate(binary, small, "mixed", keyspace=KEYSPACE, rows=rows)
        small.settle(KEYSPACE)
        generate(binary, small, "read", keyspace=KEYSPACE, rows=rows)
        return Footprint(statistics.median(starts), max(idle), rows, resident_mib(small, "VmHWM"))
