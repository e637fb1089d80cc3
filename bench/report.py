"""Keeps measurements as JSON, and sets the two servers side by side in Markdown."""

import json
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workloads import Measurement


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table whose first column is text and whose others are figures."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def machine() -> str:
    names = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
    model = names[0].partition(":")[2].strip() if names else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {model}"


class Results:
    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.measurements: dict[tuple[int, str, str], Measurement] = {}

    def add(self, measurement: Measurement) -> None:
        self.measurements[measurement.nodes, measurement.workload, measurement.server] = measurement

    def save(self, path: Path) -> None:
        measurements = [vars(measurement) for measurement in self.measurements.values()]
        saved = {"machine": machine(), "rows": self.rows, "measurements": measurements}
        path.write_text(json.dumps(saved, indent=1) + "\n")

    def table(self) -> str:
        header = ["Workload", "Nodes", "Gyre µs/op", "Cassandra µs/op", "Ratio", "Gyre ops/s", "Cassandra ops/s"]
        cases = dict.fromkeys((nodes, workload) for nodes, workload, _ in self.measurements)
        lines = [self.line(*case) for case in sorted(cases, key=lambda case: case[0])]
        remarks = [
            f"\n- {one.workload}, {one.server}: {one.remark}" for one in self.measurements.values() if one.remark
        ]
        return (
            f"{markdown(header, lines)}\n\nµs of server CPU; {self.rows:,} rows; QUORUM; {machine()}.{''.join(remarks)}"
        )

    def line(self, nodes: int, workload: str) -> list[str]:
        both = gyre, peer = [self.measurements.get((nodes, workload, name)) for name in ("gyre", "cassandra")]
        costs = [f"{one.cpu_us_per_op:.1f}" if one else "" for one in both]
        rates = [f"{one.ops_per_second:,.0f}" if one else "" for one in both]
        ratio = f"{peer.cpu_us_per_op / gyre.cpu_us_per_op:.1f}×" if gyre and peer and gyre.cpu_us_per_op else ""
        return [workload, str(nodes), *costs, ratio, *rates]


def load_saved(path: Path, rows: int) -> Any:
    """Saved figures, provided that they can be compared with a run here on `rows` rows."""
    saved = json.loads(path.read_text())
    if saved["rows"] != rows:
        sys.exit(f"{path} was measured with --rows {saved['rows']}, so it cannot stand beside --rows {rows}")
    if saved["machine"] != machine():
        sys.exit(f"{path} was measured on {saved['machine']}, so it cannot stand beside a run on {machine()}")
    return saved


def load(path: Path, rows: int) -> Results:
    results = Results(rows)
    for fields in load_saved(path, rows)["measurements"]:
        results.add(Measurement(**fields))
    return results
