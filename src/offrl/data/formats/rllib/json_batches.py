"""RLlib's JSON: a batch of steps on each line."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from offrl.data.formats.npz import check_index
from offrl.data.formats.rllib.fragments import Fragment, decode
from offrl.data.memory import Budget
from offrl.errors import InputError

BATCH_TYPE = re.compile(rb'\s*\{.*"type"\s*:\s*"(SampleBatch|MultiAgentBatch)"')
MAX_LINE = 256_000_000
MAX_EXPANSION = 200


def recognises(stream: IO[bytes]) -> bool:
    head = stream.read(4096).lstrip()
    if head.startswith(b"{") and b"\n" not in head:
        head += stream.readline(MAX_LINE)
    return bool(BATCH_TYPE.match(head))


def members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """The JSON files of an archive that is no NPZ, without the hidden copies that macOS adds."""
    entries = [entry for entry in archive.infolist() if not Path(entry.filename).name.startswith(".")]
    if any(entry.filename.endswith(".npy") for entry in entries):
        return []
    return [entry for entry in entries if entry.filename.lower().endswith((".json", ".jsonl"))]


def read_zip(path: Path, budget: Budget) -> Iterator[Fragment]:
    with zipfile.ZipFile(path) as archive:
        check_index(archive)
        entries = members(archive)
        size = sum(entry.file_size for entry in entries)  # zipfile never gives more than is declared.
        if size > MAX_EXPANSION * path.stat().st_size:
            raise InputError(
                f"{path} unpacks to {size:,} bytes, over {MAX_EXPANSION} times its size. "
                "If you trust it, unzip it and load its files."
            )
        for entry in entries:
            with archive.open(entry) as stream:
                yield from read(f"{path}/{entry.filename}", stream, budget)


def read(origin: str, stream: IO[bytes], budget: Budget) -> Iterator[Fragment]:
    for number, line in enumerate(iter(partial(stream.readline, MAX_LINE + 1), b""), start=1):
        where = f"{origin}, line {number}"
        if len(line) > MAX_LINE:
            raise InputError(f"{where} is over {MAX_LINE:,} bytes long. Write smaller batches.")
        if line.isspace():
            continue
        for policy, columns in _batches(where, line).items():
            if columns.get("rewards") != []:
                yield _of_policy(decode(where, columns, budget), policy)


def _of_policy(fragment: Fragment, policy: str) -> Fragment:
    steps = len(fragment.labels["module_id"])
    return replace(fragment, labels={**fragment.labels, "module_id": [policy] * steps})


def _batches(where: str, line: bytes) -> dict[str, dict[str, Any]]:
    try:
        batch = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{where} is damaged, cut short or nested too deeply ({error}). Remove that line, or copy the "
            "file again."
        ) from error
    match batch:
        case {"type": "SampleBatch"}:
            return {"default_policy": batch}
        case {"type": "MultiAgentBatch", "policy_batches": dict(batches)}:
            return batches
    raise InputError(f"{where} is not an RLlib SampleBatch or MultiAgentBatch. Remove it.")
