"""One run, or one file, and two writers. Locks work between threads as they do between processes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import offrl
from offrl import runs
from offrl.storage import replacing, write_atomically
from tests import tasks
from tests.environments import TRACKING
from tests.faults.disk import contents

WRITERS = {
    "train": lambda out, force: tasks.train("bc", out, steps=30, force=force),
    "finetune": lambda out, force: offrl.finetune(
        tasks.train("td3bc", "parent").policy_path.parent,
        TRACKING,
        data=tasks.logs(),
        steps=5,
        out=out,
        force=force,
    ),
    "auto": lambda out, force: offrl.auto(tasks.logs(), out=out, force=force),
}
writers = pytest.mark.parametrize("writer", tasks.slow_but(["train", "auto"], WRITERS))
forces = pytest.mark.parametrize("force", [False, True])


@writers
@forces
def test_folder_in_use_is_refused(writer, force):
    with runs.holding(Path("out"), runs.INDEX, force=False):
        with pytest.raises(offrl.InputError, match="Another process"):
            WRITERS[writer]("out", force)
        assert contents("out") == {}


@writers
@forces
def test_trial_of_a_run_is_no_place_for_another(writer, force):
    trial, before = tasks.train("bc", "out").policy_path.parent, contents("out")
    with pytest.raises(offrl.InputError, match="is a trial of the run"):
        WRITERS[writer](trial, force)
    assert contents("out") == before


@pytest.mark.parametrize(("writer", "marker"), [("train", runs.SEARCH), ("auto", runs.INDEX)])
def test_run_and_search_never_share_a_folder(writer, marker):
    Path("out").mkdir()
    Path("out", marker).touch()
    with pytest.raises(offrl.InputError, match="belongs to `offrl"):
        WRITERS[writer]("out", force=True)


@forces
def test_trial_that_a_stray_worker_still_trains_is_left_alone(force, monkeypatch):
    monkeypatch.setattr(runs, "LOCK_SECONDS", 0)
    trial, before = tasks.train("bc", "out").policy_path.parent, contents("out")
    with runs.TrialFolder(trial).locked(), pytest.raises(offrl.RunError, match="Another process"):
        WRITERS["train"]("out", force)
    assert contents("out") == before


def test_second_writer_of_a_file_wins_and_the_first_is_told():
    def overtaken():
        with replacing(path) as new, new.open("wb", buffering=0) as file:
            file.write(b"the first")
            write_atomically(path, b"the second")
            file.write(b" goes on")

    path = Path("out/file")
    path.parent.mkdir()
    with pytest.raises(offrl.RunError, match="Another process is writing"):
        overtaken()
    assert contents("out") == {"file": b"the second"}


def test_racing_writers_never_mix_their_files_or_folders():
    def write(letter):
        for _ in range(30):
            with suppress(offrl.RunError):
                write_atomically(Path("out/file"), letter * 10_000)
                assert Path("out/file").read_bytes() in (b"a" * 10_000, b"b" * 10_000)
            with suppress(offrl.RunError), replacing(Path("out/folder")) as new:
                new.mkdir()
                for name in "xy":
                    (new / name).write_bytes(letter)

    Path("out").mkdir()
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, [b"a", b"b"]))
    assert contents("out/folder") in ({"x": b"a", "y": b"a"}, {"x": b"b", "y": b"b"})
