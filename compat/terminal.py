"""A program in a pseudo-terminal, with an emulator that tells what a person would see."""

import os
import pty
import select
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self

import pyte
from nodes import PATIENCE

UP, DOWN, CTRL_C, CTRL_D, CTRL_E, CTRL_R = "\x1b[A", "\x1b[B", "\x03", "\x04", "\x05", "\x12"
# The line editor asks for bracketed paste whenever it begins to read.
READING = b"\x1b[?2004h"


class Terminal:
    def __init__(
        self, command: Sequence[str], home: Path, size: tuple[int, int] = (200, 100), env: Mapping[str, str] = {}
    ) -> None:
        self.screen = pyte.Screen(size[1], size[0])
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.keyboard, device = pty.openpty()
        termios.tcsetwinsize(device, size)
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "TERM": "xterm", **env}
        # Ctrl-C makes a signal only in a controlling terminal.
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=device, stdout=device, stderr=device, cwd=home, env=environment
        )
        os.close(device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)

    def lines(self) -> list[str]:
        """Down to the last that shows something."""
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip().split("\n")

    def text(self) -> str:
        return "\n".join(self.lines())

    def press(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def read(self) -> bool:
        """Takes in what comes within a moment. False once the program has gone."""
        while select.select([self.keyboard], [], [], 0.02)[0]:
            try:
                data = os.read(self.keyboard, 1 << 16)
            except OSError:
                return False
            self.received += data
            self.stream.feed(data)
        return True

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            is_running = self.read()
            if condition():
                return
            if not is_running or time.monotonic() > deadline:
                raise TimeoutError(f"gave up waiting for {what}; the screen shows:\n{self.text()}")

    def wait_for(self, text: str) -> None:
        self.wait_until(lambda: text in self.text(), repr(text))

    def wait_for_line(self, line: str) -> None:
        self.wait_until(lambda: self.lines()[-1] == line, f"the last line to be {line!r}")

    def wait_for_prompt(self, after: int = 0) -> None:
        self.wait_until(lambda: READING in self.received[after:] and self.lines()[-1].endswith(">"), "a prompt")

    def enter(self, keys: str) -> list[str]:
        """Presses these, and gives the lines from the old prompt's up to the next prompt."""
        row, received = self.screen.cursor.y, len(self.received)
        self.press(keys)
        self.wait_for_prompt(received)
        return self.lines()[row:-1]

    def run(self, statement: str) -> list[str]:
        """What a statement prints, if each of its lines fits the screen's width."""
        return self.enter(f"{statement}\r")[statement.count("\n") + 1 :]

    def exit_status(self) -> int:
        self.wait_until(lambda: not self.read(), "the program to exit")
        return self.process.wait(PATIENCE)
