"""Runs of each format version stay in `files` for good, and must always resume."""

import shutil
from pathlib import Path

import pytest

import offrl
from tests.environments import TRACKING
from tests.tasks import logs, saved

AGENT = offrl.TD3BC(hidden=(2,), batch_size=4, replay_capacity=8)


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("files").iterdir()), ids=lambda path: path.name
)
def test_stored_runs_resume(stored, tmp_path):
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    offline, online = tmp_path / "offline", tmp_path / "online"
    (tuned,) = offrl.finetune(offline, TRACKING, data=logs(), steps=9, out=online, progress=False).trials
    assert (tuned.resumed_from, saved(tuned).state["critics/learner/count"]) == (7, 5 + 9)
    (trial,) = offrl.train(AGENT, logs(), steps=6, out=offline, progress=False).trials
    assert (trial.resumed_from, saved(trial).state["actor/count"]) == (5, 3)
