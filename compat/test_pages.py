"""Every command in the README and the tutorial."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from nodes import BINARY
from transcript import PROMPT, blocks

PROJECT = Path(__file__).parents[1]
README, TUTORIAL = PROJECT / "README.md", PROJECT / "docs/tutorial.md"


def replay(page, home):
    """Nothing that it starts can reach, or outlive, anything outside its namespaces."""
    (home / "bin").mkdir()
    (home / "bin/gyre").symlink_to(Path(BINARY).resolve())
    script = [sys.executable, str(Path(__file__).with_name("transcript.py")), str(page)]
    isolated = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child"]
    return subprocess.run(
        [*isolated, "sh", "-c", f"ip link set lo up && {shlex.join(script)}"],
        env={"PATH": f"{home}/bin:{os.environ['PATH']}", "LC_ALL": "C.UTF-8"},
        cwd=home,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


@pytest.mark.parametrize("page", [README, TUTORIAL], ids=lambda page: page.name)
def test_each_command_prints_what_the_page_shows(page, tmp_path):
    done = replay(page, tmp_path)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == sum(bool(PROMPT.fullmatch(line)) for line in page.read_text().splitlines())


def test_a_page_that_shows_something_else_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```console\n$ gyre --version\ngyre 0.0.0\n```\n")
    assert "but printed\ngyre " in replay(page, tmp_path).stderr


def test_the_commands_that_build_and_test_are_covered(tmp_path):
    """The installation is run, though without optimising. The tests cannot run themselves, so `.ci/run` does."""
    others = [block for page in (README, TUTORIAL) for kind, block in blocks(page) if kind != "console"]
    install, test, everything = (shlex.split(line, comments=True) for line in "".join(others).splitlines())

    target = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"))
    subprocess.run([*install, "--debug", f"--root={tmp_path}", f"--target-dir={target}"], cwd=PROJECT, check=True)
    assert subprocess.check_output([tmp_path / "bin/gyre", "--version"], text=True).startswith("gyre ")

    assert everything == [".ci/run"] and os.access(PROJECT / ".ci/run", os.X_OK)
    assert f"\nstep {shlex.join(test)}" in (PROJECT / ".ci/run").read_text()
