"""Runs the `console` blocks of a page, and fails unless each command prints what the page shows.

A command follows `$ `, or a prompt of the shell, and goes on until it is whole. `gyre serve` gets a terminal of
its own. In what is shown, … stands for anything within a line or, alone on a line, for any lines. Times and the
widths of columns may differ. The nodes take the usual addresses, so run this in a network namespace of its own.
"""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from nodes import PATIENCE
from terminal import Terminal

PROMPT = re.compile(r"(\$|gyre(?::\w+)?>) (.*)")


def blocks(page: Path) -> list[tuple[str, str]]:
    """Each with its language."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def is_whole(prompt: str, command: str) -> bool:
    if prompt != "$":
        return command.endswith(";")
    check = subprocess.run(["bash", "-n", "-c", command], capture_output=True, check=False)
    return not check.stderr and not command.endswith("\\")


def steps(block: str) -> Iterator[tuple[str, str, list[str]]]:
    """The prompt, the command, and what it prints."""
    lines = block.splitlines()
    while lines:
        start = PROMPT.fullmatch(lines.pop(0))
        assert start, f"a block must begin with a command:\n{block}"
        prompt, command, shown = start[1], start[2], []
        while not is_whole(prompt, command):
            command += "\n" + lines.pop(0)
        while lines and not PROMPT.fullmatch(lines[0]):
            shown.append(lines.pop(0))
        yield prompt, command, shown


def plain(lines: list[str]) -> list[str]:
    timeless = (re.sub(r"\d+\.\d+ m?s\b", "TIME", line) for line in lines)
    return [" ".join(line.split()) for line in timeless if line.strip()]


def check(command: str, shown: list[str], printed: list[str]) -> None:
    patterns = (r"(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + "\n" for line in plain(shown))
    if not re.fullmatch("".join(patterns), "".join(f"{line}\n" for line in plain(printed))):
        sys.exit("\n".join([command, "--- is shown to print", *shown, "--- but printed", *printed]))


def run(page: Path, home: Path, terminals: ExitStack) -> int:
    shell, count = None, 0
    for prompt, command, shown in (step for kind, block in blocks(page) if kind == "console" for step in steps(block)):
        if prompt != "$":
            assert shell and shell.lines()[-1] == prompt, f"the prompt for {command} is not {prompt}"
            if command == "EXIT;":
                shell.press(f"{command}\r")
                assert shell.exit_status() == 0
                shell, printed = None, []
            else:
                printed = shell.run(command)
        elif re.fullmatch(r"gyre (serve.*|demo|shell( -k \w+)?)", command):
            terminal = terminals.enter_context(Terminal(shlex.split(command), home, size=(500, 120)))
            if "serve" in command:
                terminal.wait_for("is ready")
                printed = terminal.lines()
            else:
                terminal.wait_for_prompt()
                shell, printed = terminal, terminal.lines()[:-1]
        else:
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                cwd=home,
                timeout=PATIENCE,
                check=False,
            )
            printed = done.stdout.splitlines()
            should_fail = any(line.startswith("error: ") for line in shown)
            assert (done.returncode != 0) == should_fail, f"{command} exited with {done.returncode}:\n{done.stdout}"
        check(command, shown, printed)
        count += 1
    return count


if __name__ == "__main__":
    with ExitStack() as stack:
        print(run(Path(sys.argv[1]), Path.cwd(), stack))
