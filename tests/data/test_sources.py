import json
import subprocess
import sys
from unittest.mock import Mock

import minari
import numpy as np
import pytest

from offrl.data import load
from offrl.errors import InputError
from tests.data.logs import episode, steps, write_hdf5, write_npz, write_with_minari


@pytest.fixture(autouse=True)
def download(tmp_path, monkeypatch):
    """Work in an empty folder, with a stand-in for Minari's download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    download = Mock(side_effect=lambda name: write_with_minari(tmp_path / "root" / name, [episode()]))
    monkeypatch.setattr(minari, "download_dataset", download)
    return download


@pytest.mark.parametrize("data", [".", "log-*", ["log-2.npz", "log-10.h5"]])
def test_files_are_joined_in_order_and_no_episode_spans_two(data):
    write_npz("log-2.npz", steps(3, rewards=np.ones(3)))
    write_hdf5("log-10.h5", steps(4, rewards=np.ones(4)))
    dataset = load(data)
    assert (dataset.returns.tolist(), dataset.dropped) == ([3, 4], {"no next observation": 2})
    assert dataset.ends.tolist() == [False, True, False, False, True]


def test_files_of_different_shapes_are_refused():
    files = [write_npz("a.npz", steps()), write_npz("b.npz", steps(observations=np.zeros((10, 3))))]
    with pytest.raises(InputError, match=r"a.npz has .*\(2,\).*b.npz has .*\(3,\)"):
        load(files)


def test_the_source_reads_the_same_data_from_anywhere(tmp_path, monkeypatch):
    write_npz("log.npz", steps())
    dataset = load("*.npz", obs=("a", "b"), action={"push": np.array([-3, 3])}, segment=np.int64(4))
    write_npz("later.npz", steps())
    monkeypatch.chdir(tmp_path.parent)
    again = load(**json.loads(json.dumps(dataset.source)))
    assert (again.fingerprint, again.spec, again.source) == (
        dataset.fingerprint,
        dataset.spec,
        dataset.source,
    )


def test_arrays_have_no_source():
    assert load([steps(), write_npz("log.npz", steps())]).source is None


@pytest.mark.parametrize("data", ["a-v0", "root/a-v0", "root/a-v0/data", "root/a-v0/data/main_data.hdf5"])
def test_every_name_for_a_minari_dataset_finds_it(tmp_path, download, data):
    folder = write_with_minari(tmp_path / "root/a-v0", [episode()])
    assert load(data).source["data"] == [str(folder.resolve() / "data")]
    download.assert_not_called()


def test_a_published_id_is_downloaded_once(download):
    assert len(load("lab/plant-v1")) == len(load("lab/plant-v1")) == 4
    download.assert_called_once_with("lab/plant-v1")


@pytest.mark.parametrize("data", ["plant-v1", "logs/plant-v1", "./lab/plant-v1", "lab/plant-v1.h5", "*.h5"])
def test_a_mistyped_path_is_never_downloaded(tmp_path, download, data):
    (tmp_path / "logs").mkdir()
    with pytest.raises(InputError, match="Check the"):
        load(data)
    download.assert_not_called()


def test_a_failed_download_gives_its_cause(download):
    download.side_effect = ValueError("no such dataset")
    with pytest.raises(InputError, match="download failed: no such dataset"):
        load("lab/plant-v1")


def test_a_download_without_minari_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(InputError, match=r'pip install "\.\[minari\]"'):
        load("lab/plant-v1")


@pytest.mark.parametrize(
    ("data", "message"), [([], "No data"), ("", "Cannot"), (3, "Cannot"), (".", "holds no")]
)
def test_nothing_to_read_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        load(data)


def test_reading_hdf5_imports_no_heavy_library():
    write_hdf5("log.h5", steps())
    script = "import sys, offrl.data; offrl.data.load('log.h5'); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not modules & {"jax", "gymnasium", "pandas", "pyarrow", "PIL", "minari"}
