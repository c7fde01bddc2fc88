import errno
import json
import os

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import offrl
from offrl.storage import load_archive, save_archive
from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.policy.policies import constant

OPEN = {"policy": offrl.load_policy, "checkpoint": Checkpoint.load}
repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.fixture(scope="module", params=OPEN)
def archive(request, tmp_path_factory):
    """The kind of a file, the file, and a path for a damaged copy."""
    folder = tmp_path_factory.mktemp(request.param)
    path = tasks.train("bc", folder / "run").policy_path.with_name(f"{request.param}.safetensors")
    return request.param, path, folder / "copy"


@repeatable
@given(data=st.data())
def test_cut_file_is_refused(archive, data):
    kind, path, copy = archive
    content = path.read_bytes()
    copy.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(offrl.InputError, match="damaged"):
        OPEN[kind](copy)


@repeatable
@given(data=st.data(), bit=st.integers(0, 7))
def test_flipped_bit_is_refused_or_changes_nothing(archive, data, bit):
    kind, path, copy = archive
    content = bytearray(path.read_bytes())
    header = 8 + int.from_bytes(content[:8], "little")
    content[data.draw(st.integers(0, header - 1) | st.integers(header, len(content) - 1))] ^= 1 << bit
    copy.write_bytes(content)
    try:
        OPEN[kind](copy)
    except offrl.InputError:
        return
    np.testing.assert_equal(load_archive(copy, kind), load_archive(path, kind))


def test_newer_format_is_refused_by_its_number(archive):
    kind, path, copy = archive
    with safetensors.safe_open(path, "numpy") as file:
        manifest = json.loads(file.metadata()["offrl"]) | {"format": 99}
    safetensors.numpy.save_file({"novel": np.zeros(1)}, copy, {"offrl": json.dumps(manifest)})
    with pytest.raises(offrl.InputError, match=r"format version 99.*Upgrade"):
        OPEN[kind](copy)


def test_file_of_the_other_kind_is_named_as_such(archive):
    kind, path, _ = archive
    (other,) = OPEN.keys() - {kind}
    with pytest.raises(offrl.InputError, match=f"is a {kind}. Give a {other}"):
        OPEN[other](path)


def test_another_programs_safetensors_file_is_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.zeros(1)}, tmp_path / "model")
    with pytest.raises(offrl.InputError, match="not an offrl policy"):
        offrl.load_policy(tmp_path / "model")


def test_transposed_and_scalar_arrays_come_back_unchanged(tmp_path):
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3, np.int32)}
    save_archive(tmp_path / "file", "test", arrays, {})
    loaded, _ = load_archive(tmp_path / "file", "test")
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)


@pytest.mark.parametrize("write", [offrl.Policy.save, offrl.export])
def test_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(offrl.RunError, match="No space left"):
        write(constant("deterministic"), path, force=True)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"
