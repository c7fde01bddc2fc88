"""Runs the command line: in this process where that is enough, since a new one must import JAX again."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from typer.testing import CliRunner

from offrl.cli.commands import app

ROOT = Path(__file__).parents[2]
MAIN = "from offrl.cli import main; main()"
SMALL = "--set hidden=32,32 --set batch_size=64"


def offrl(command):
    """An exception that would reach the user as a traceback fails the test."""
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def as_json(command):
    result = offrl(f"{command} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def started(program, *arguments, without=()):
    """A new Python process, in which the packages `without` cannot be imported."""
    setup = f"import sys; sys.modules.update(dict.fromkeys({list(without)})); "
    # A shell that runs the suite in the background has Ctrl-C ignored, and children inherit that.
    setup += f"import signal; signal.signal({signal.SIGINT.value}, signal.default_int_handler); "
    with subprocess.Popen(
        [sys.executable, "-c", setup + program, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "src")])},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def python(program, *arguments, without=()):
    """Run a new process, which must succeed."""
    with started(program, *arguments, without=without) as process:
        stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    return subprocess.CompletedProcess(process.args, 0, stdout, stderr)
