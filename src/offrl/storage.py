"""Files that survive crashes and outlive releases: named arrays with a checksummed JSON manifest."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from offrl.errors import InputError, RunError

FORMAT_VERSION = 1

Arrays = dict[str, np.ndarray]
Manifest = dict[str, Any]


def write_atomically(path: Path, content: bytes) -> None:
    """Leave either the old file or the whole new one, whenever the process or the disk fails."""
    temporary = path.with_name(f".{path.name}.partial")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        _sync(path.parent)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise RunError(f"Cannot write {path}: {error.strerror}. Mend that and run this again.") from error


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Give a place to write a file or folder, which takes the place of `target` only once it is whole."""
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            yield new
            for path in (*new.rglob("*"), new):
                _sync(path)
            try:
                if target.is_dir():  # A rename cannot replace a folder that holds anything.
                    target.rename(old)
                new.replace(target)
            finally:
                if old.exists() and new.exists():
                    old.rename(target)
            _sync(target.parent)
    except OSError as error:
        raise InputError(
            f"{target} cannot be written: {error}. Check its permissions and free space."
        ) from error


def prepare_output(path: Path, force: bool) -> None:
    """Make the folder of a file that is about to be written, and refuse to overwrite unasked."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or overwrite it with --force.")
    make_folder(path.parent)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}. Choose another place.") from error


def save_archive(path: Path, kind: str, arrays: Mapping[str, np.ndarray], manifest: Manifest) -> None:
    # safetensors silently scrambles an array that is not in C order.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    manifest = json.loads(json.dumps({**manifest, "kind": kind, "format": FORMAT_VERSION}))
    header = json.dumps({**manifest, "sha256": checksum(ordered, manifest)})
    write_atomically(path, safetensors.numpy.save(ordered, metadata={"offrl": header}))


def load_archive(path: Path, kind: str) -> tuple[Arrays, Manifest]:
    if not path.is_file():
        raise InputError(f"There is no {kind} at {path}. Check the path.")
    damaged = f"{path} is damaged, or is not an offrl {kind}. Restore it from a copy, or train again."
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            manifest = json.loads(file.metadata()["offrl"])
            check_version(path, manifest["format"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        stated = manifest.pop("sha256")
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{damaged} ({error})") from error
    if stated != checksum(arrays, manifest):
        raise InputError(f"{damaged} (Its checksum does not match.)")
    if manifest["kind"] != kind:
        raise InputError(f"{path} is a {manifest['kind']}. Give a {kind}.")
    return arrays, manifest


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays whose names start with a prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this offrl reads up to {FORMAT_VERSION}. "
            "Upgrade offrl."
        )


def checksum(arrays: Arrays, manifest: Manifest) -> str:
    digest = hashlib.sha256(json.dumps(manifest, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _sync(path: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
