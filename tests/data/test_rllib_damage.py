"""Fuzzing and limits. Any error but an `InputError`, which is exit status 2, fails a test."""

import base64
import pickle
import zipfile

import h5py
import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from offrl.data import load, memory
from offrl.data.formats.rllib import json_batches
from offrl.errors import InputError
from tests.cli.commands import offrl
from tests.data.logs import steps, write_hdf5
from tests.data.recordings import RECORDED, batch, pack, packed_bytes, write_batches

NAMES = sorted(path.name for path in RECORDED.iterdir())


def damaged(content, count):
    """Copies with a byte changed, or with a run of bytes removed or repeated."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        at, length = rng.integers(len(content)), rng.integers(1, 9)
        yield [
            content[:at] + bytes([content[at] ^ 1 << rng.integers(8)]) + content[at + 1 :],
            content[:at] + rng.bytes(1) + content[at + 1 :],
            content[:at] + content[at + length :],
            content[: at + length] + content[at:],
        ][rng.integers(4)]


def survivors(copies, write):
    """The datasets that still load, each of them consistent."""
    datasets, refused = [], 0
    for copy in copies:
        try:
            dataset = load(write(copy))
        except InputError:
            refused += 1
            continue
        assert dataset.rows == len(dataset) + sum(dataset.dropped.values())
        assert all(np.isfinite(array).all() for array in dataset.observations.values())
        datasets.append(dataset)
    assert refused
    return datasets


def writer(path):
    def write(content):
        path.write_bytes(content)
        return path

    return write


@pytest.mark.parametrize("name", NAMES)
def test_damaged_files(tmp_path, name):
    survivors(damaged((RECORDED / name).read_bytes(), 60), writer(tmp_path / name))


@pytest.mark.parametrize("protocol", [3, 5])
def test_damaged_pickles(tmp_path, protocol):
    def write(content):
        return write_batches(tmp_path / "a.json", batch([0, 1], obs=packed_bytes(content), new_obs=None))

    value = {"pair": (np.ones((2, 2)), [np.float32(1), 2]), "frame": np.ones((2, 3, 3), np.uint8)[:, ::2]}
    assert len(load(write(pickle.dumps(value, protocol)))) == 1
    survivors(damaged(pickle.dumps(value, protocol), 300), write)


def test_damaged_episode_records(tmp_path):
    def write(content):
        pq.write_table(pa.table({"item": [content]}), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    survivors(damaged(pq.read_table(RECORDED / "episodes.parquet")["item"][2].as_py(), 200), write)


def test_damage_never_changes_what_a_zip_gives(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for t in range(3):
            archive.write(write_batches(tmp_path / "part", batch([t])), f"{t}.json")
    whole = load(tmp_path / "a.zip").fingerprint
    copies = damaged((tmp_path / "a.zip").read_bytes(), 300)
    assert {dataset.fingerprint for dataset in survivors(copies, writer(tmp_path / "b.zip"))} == {whole}


@pytest.mark.parametrize("name", ["batches.json", "episodes.parquet"])
def test_a_cut_file_exits_with_2(tmp_path, name):
    (tmp_path / name).write_bytes((RECORDED / name).read_bytes()[:-20])
    result = offrl(f"inspect {tmp_path / name}")
    assert (result.exit_code, name in result.stderr, "cut short" in result.stderr) == (2, True, True)


def test_a_huge_stated_size_is_refused_before_it_is_unpacked(tmp_path):
    header = lz4.frame.LZ4FrameCompressor().begin(source_size=10**14)
    with pytest.raises(InputError, match=r"100,000.0 GB. The limit is"):
        load(write_batches(tmp_path / "a.json", batch([0], obs=base64.b64encode(header).decode())))


@pytest.mark.parametrize("name", ["batches_multi_agent.json", "steps.parquet", "episodes.parquet"])
def test_the_memory_limit_covers_all_shards_together(monkeypatch, name):
    monkeypatch.setattr(memory, "machine_memory", lambda: 30_000)
    assert len(load(RECORDED / name)) == 9
    with pytest.raises(InputError, match="a third of this machine's memory"):
        load([RECORDED / name] * 50)


def test_a_zip_that_expands_too_far_and_a_line_that_is_too_long(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", b"\n" * 1_000_000)
    with pytest.raises(InputError, match="over 200 times its size"):
        load(tmp_path / "a.zip")
    monkeypatch.setattr(json_batches, "MAX_LINE", 1000)
    with pytest.raises(InputError, match="line 2 is over 1,000 bytes long"):
        load(write_batches(tmp_path / "a.json", batch([0]), batch(range(1, 99))))


def test_a_pickle_that_repeats_itself_is_refused(tmp_path):
    value = [0] * 10
    for _ in range(12):
        value = [value] * 10
    with pytest.raises(InputError, match="over 16 times its size"):
        load(write_batches(tmp_path / "a.json", batch([0], obs=pack(value))))


def test_deep_nesting_is_refused(tmp_path):
    value = [0, 1]
    for _ in range(17):
        value = {"inner": value}
    loop = write_hdf5(tmp_path / "loop.h5", steps(observations=None))
    with h5py.File(loop, "a") as file:
        file["observations/inner"] = file.create_group("observations")
    plain = write_batches(tmp_path / "plain.json", batch([0, 1], obs=value))
    packed = write_batches(tmp_path / "packed.json", batch([0, 1], obs=pack(value)))
    for path in loop, plain, packed:
        with pytest.raises(InputError, match="more than 16 levels deep"):
            load(path)
    plain.write_text('{"type": "SampleBatch", "obs": ' + "[" * 200_000)
    with pytest.raises(InputError, match=r"line 1 is .* nested too deeply"):
        load(plain)
