"""A disk that fails on cue, and ways to look at what is on one."""

import errno
import io
import json
import os
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import offrl
from offrl.runs import LOCK, TRIAL_LOCK
from offrl.storage import SEAL
from offrl.training.checkpoint import Checkpoint


class Disk:
    """Counts the steps that change the working folder, and fails those whose numbers are in `failing`."""

    def __init__(self, failing=()):
        self.failing, self.steps = failing, []

    def step(self, name, path=""):
        # Removing a tree names each entry relative to its open folder, so those count too.
        if isinstance(path, int) or Path(os.fsdecode(path)).absolute().is_relative_to(Path.cwd()):
            self.steps.append(f"{name} {path}")
            if len(self.steps) - 1 in self.failing:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    @contextmanager
    def mounted(self):
        def counted(name, real):
            def call(path, *arguments, **options):
                if name != "open" or arguments[0] & os.O_CREAT:
                    self.step(name, path)
                return real(path, *arguments, **options)

            return call

        def opened(path, mode="r", *arguments, real=io.open, **options):
            if "r" in mode or isinstance(path, int):
                return real(path, mode, *arguments, **options)
            self.step("create", path)
            file = real(path, mode, *arguments, **options)

            def write(content, real=file.write):
                written = real(content[: len(content) // 2])
                self.step("write", path)
                return written + real(content[len(content) // 2 :])

            file.write = write
            return file

        with ExitStack() as stack:
            for name in ("open", "mkdir", "fsync", "rename", "replace", "unlink", "rmdir"):
                stack.enter_context(mock.patch.object(os, name, counted(name, getattr(os, name))))
            stack.enter_context(mock.patch.object(io, "open", opened))
            yield self


def contents(folder):
    """Every file, hidden ones too. Only locks and measured speeds can differ between two runs."""
    files = [
        path for path in Path(folder).rglob("*") if path.is_file() and path.name not in (LOCK, TRIAL_LOCK)
    ]
    return {
        str(path.relative_to(folder)): _rows(path) if path.suffix == ".jsonl" else path.read_bytes()
        for path in files
    }


def leftovers(folder):
    return list(Path(folder).rglob(".*.partial-*"))


def open_every_archive(folder):
    for path in Path(folder).rglob("*.safetensors"):
        (Checkpoint.load if path.stem == "checkpoint" else offrl.load_policy)(path)


def _rows(path):
    lines = path.read_text().splitlines()
    return [json.loads(line) | {"updates_per_second": None, SEAL: None} for line in lines]
