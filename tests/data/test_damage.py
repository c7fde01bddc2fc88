import pickle
import zipfile
from unittest.mock import Mock

import h5py
import numpy as np
import pytest

from offrl.data import load, memory
from offrl.errors import InputError
from tests.data.logs import episode, steps, write_hdf5, write_npz, write_with_minari

KINDS = ["npz", "d4rl", "hdf5", "arrow", "parquet"]


def sample(folder, kind):
    """What to load, and the file in it that holds the steps."""
    if kind in ("npz", "d4rl"):
        path = (
            write_npz(folder / "log.npz", steps())
            if kind == "npz"
            else write_hdf5(folder / "log.h5", steps())
        )
        return path, path
    dataset = write_with_minari(folder / "set", [episode()], data_format=kind)
    return dataset, next(dataset.rglob(f"*.{kind}"))


def loads_after_flips(data, path, flips):
    """The datasets that still load. Any error but an `InputError` fails the test."""
    whole = path.read_bytes()
    for position in np.random.default_rng(0).integers(len(whole), size=flips):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x10]) + whole[position + 1 :])
        try:
            yield load(data)
        except InputError:
            continue


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_file_is_refused(tmp_path, kind):
    data, path = sample(tmp_path, kind)
    whole = path.read_bytes()
    for size in (0, 1, 9, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=data.name):
            load(data)


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_flipped_bit_gives_an_input_error_or_a_consistent_dataset(tmp_path, kind):
    for dataset in loads_after_flips(*sample(tmp_path, kind), flips=100):
        assert dataset.rows == len(dataset) + sum(dataset.dropped.values())
        assert np.isfinite(dataset.observations["observation"]).all()


def test_a_flipped_bit_never_changes_what_an_npz_gives(tmp_path):
    arrays = steps(terminals=[3], timeouts=[6])
    path = write_npz(tmp_path / "log.npz", arrays)
    assert {dataset.fingerprint for dataset in loads_after_flips(path, path, 400)} == {
        load(arrays).fingerprint
    }


def test_unknown_layouts_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(InputError, match="neither HDF5 nor NPZ"):
        load(tmp_path / "notes.txt")
    with pytest.raises(InputError, match="it holds 'weights'"):
        load(write_hdf5(tmp_path / "model.h5", {"weights": np.ones(3)}))


def test_an_object_array_is_never_unpickled(tmp_path, monkeypatch):
    path = write_npz(tmp_path / "log.npz", steps(observations=np.array([{"x": 1}] * 10)))
    monkeypatch.setattr(pickle, "load", unpickle := Mock())
    with pytest.raises(InputError, match="type object, not numbers"):
        load(path)
    unpickle.assert_not_called()


@pytest.mark.parametrize("route", ["external link", "soft link", "virtual", "external storage"])
def test_hdf5_never_reads_another_file(tmp_path, route):
    other = str(write_hdf5(tmp_path / "other.h5", steps()))
    path = write_hdf5(tmp_path / "log.h5", steps(rewards=None))
    with h5py.File(path, "a") as file:
        if route == "external link":
            file["rewards"] = h5py.ExternalLink(other, "rewards")
        elif route == "soft link":
            file["infos"] = h5py.ExternalLink(other, "/")
            file["rewards"] = h5py.SoftLink("/infos/rewards")
        elif route == "virtual":
            layout = h5py.VirtualLayout((10,), float)
            layout[:] = h5py.VirtualSource(other, "rewards", (10,))
            file.create_virtual_dataset("rewards", layout)
        else:
            file.create_dataset("rewards", (10,), np.uint8, external=[(other, 0, 10)])
    with pytest.raises(InputError, match=r"'rewards' is (a link|stored in other files)"):
        load(path)


def test_huge_declared_arrays_are_refused_before_they_are_read(tmp_path):
    with h5py.File(write_hdf5(tmp_path / "log.h5", steps(rewards=None)), "a") as file:
        file.create_dataset("rewards", (10**14,), np.float32, chunks=(1024,))
    write_npz(tmp_path / "log.npz", steps(rewards=None))
    with zipfile.ZipFile(tmp_path / "log.npz", "a") as archive, archive.open("rewards.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f4", "fortran_order": False, "shape": (10**14,)}
        )
    for name in ("log.h5", "log.npz"):
        with pytest.raises(InputError, match=r"400,000.0 GB. The limit is"):
            load(tmp_path / name)


@pytest.mark.parametrize("kind", KINDS)
def test_the_memory_limit_covers_all_files_together(tmp_path, monkeypatch, kind):
    data, _ = sample(tmp_path, kind)
    monkeypatch.setattr(memory, "machine_memory", lambda: 3000)
    assert load(data).whole is None
    assert load([data] * 20).whole.census.transitions == 20 * len(load(data))
