"""Sets the server CPU time of a point read over HTTP beside that of one over the native protocol."""

from dataclasses import dataclass, field
from pathlib import Path

from report import machine, markdown
from servers import Gyre
from workloads import KEYSPACE, generate

ROWS = 2_000_000
IN_FLIGHT = [1, 16, 256]


@dataclass
class PointReads:
    cpu_us: dict[int, list[float]] = field(default_factory=dict)

    def table(self) -> str:
        lines = [
            [str(in_flight), f"{native:.1f}", f"{http:.1f}", f"{http / native:.1f}×"]
            for in_flight, (native, http) in self.cpu_us.items()
        ]
        return (
            f"{markdown(['In flight', 'Native µs', 'HTTP µs', 'Ratio'], lines)}\n\n"
            "Native requests share one connection, and its system calls; each HTTP request has its own. "
            f"One node, {ROWS:,} rows; {machine()}."
        )


def measure(binary: Path, scratch: Path, seconds: float) -> PointReads:
    figures, server = PointReads(), Gyre(binary, scratch / "gyre", 1)

    def cost(in_flight: int, *flags: str) -> float:
        server.fill_page_cache()
        before = server.cpu_seconds()
        run = generate(binary, server, "read", *flags, rows=ROWS, in_flight=in_flight, seconds=seconds)
        return (server.cpu_seconds() - before) / run.ops * 1e6

    with server.running():
        generate(binary, server, "insert", rows=ROWS)
        server.settle(KEYSPACE)
        for in_flight in IN_FLIGHT:
            figures.cpu_us[in_flight] = [cost(in_flight), cost(in_flight, "--http")]
    return figures
