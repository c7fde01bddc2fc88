import json
import shutil
import threading
import time
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl import machine
from offrl.assessment import judge
from offrl.assessment.models import FirstLook
from offrl.errors import InputError
from offrl.experiments.parents import by_task, find_logs
from offrl.experiments.search import candidates
from offrl.experiments.search.budget import Budget
from offrl.experiments.search.making import Maker
from offrl.experiments.search.record import SearchState
from offrl.experiments.search.searching import Search
from offrl.experiments.suites import Task
from offrl.runs import trials_in
from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.assessment.plants import plant_logs, regulate, remembering_logs, true_gain
from tests.cli.commands import as_json

LOGS, ENTRANTS = plant_logs(episodes=120), candidates.entrants


@pytest.fixture(scope="module", autouse=True)
def short_search():
    """Tilt and the clone."""
    with mock.patch(
        "offrl.experiments.search.standing.entrants",
        lambda *logs, **facts: ENTRANTS(*logs, **facts)[:2],
    ):
        yield


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return offrl.auto(LOGS, out=tmp_path_factory.mktemp("auto"), progress=False)


@pytest.fixture
def copy(found, tmp_path):
    return shutil.copytree(found.report.parent, tmp_path / "run")


def test_it_finds_a_gain_that_is_real_and_exports_the_policy_that_it_judged(found):
    assert (found.verdict, found.assessment.episodes) == ("better", 60)
    truth = true_gain(lambda seen: tasks.run_onnx(found.onnx, observation=np.float32(seen)), LOGS)
    assert found.assessment.gain == pytest.approx(truth, rel=0.3)
    trained = offrl.load_policy(found.report.parent / "candidates" / found.chosen)
    seen = np.linspace(-2, 2, 9, dtype=np.float32)[:, None]
    np.testing.assert_allclose(tasks.run_onnx(found.onnx, observation=seen), trained.act(seen), atol=1e-5)
    assert "✓" in found.report.read_text()


@pytest.mark.slow
def test_a_search_that_was_stopped_goes_on_to_the_same_policy(found, copy):
    asked = json.loads((copy / "auto.json").read_text())["asked"]
    SearchState(asked, list(found.candidates[:1]), history=0, holds_out=True).save(copy)
    shutil.rmtree(copy / "candidates" / "bc")
    (copy / "policy.onnx").unlink()
    again = offrl.auto(LOGS, out=copy, progress=False)
    assert again.assessment == found.assessment
    assert again.candidates == found.candidates
    assert again.onnx.exists()


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"holdout": 0.3}, {"history": 0}, {"data": plant_logs(seed=1)}]
)
def test_a_finished_search_is_not_mixed_with_another(found, copy, change):
    with pytest.raises(InputError, match=r"started with other (seed|holdout|history|logs)"):
        offrl.auto(**{"data": LOGS} | change, out=copy)
    assert (copy / "policy.onnx").read_bytes() == found.onnx.read_bytes()


def test_naming_the_time_holds_out_other_episodes_and_so_is_another_search(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 3))
    frame = pd.DataFrame(values, columns=["x", "u", "r"]).assign(t=range(40), run=np.arange(40) // 5)
    roles = {"obs": "x", "action": "u", "reward": "r", "episode": "run", "out": tmp_path}
    with mock.patch.object(Search, "_try", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        offrl.auto(frame, **roles)
    with pytest.raises(InputError, match="started with other held-out episodes"):
        offrl.auto(frame, time="t", **roles)


@pytest.mark.parametrize("loaded", [False, True])
def test_a_doubt_about_the_logs_is_said_once(tmp_path, caplog, loaded):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["x", "u", "r"])
    roles = {"obs": "x", "action": "u", "reward": "r", "segment": 5}
    data, roles = (offrl.load(frame, **roles), {}) if loaded else (frame, roles)
    with (
        mock.patch("offrl.experiments.search.making.run_trials", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        offrl.auto(data, out=tmp_path, **roles)
    assert caplog.text.count("No column flags the ends") == 1


def test_a_damaged_record_is_named(copy):
    (copy / "auto.json").write_text("{")
    with pytest.raises(InputError, match=r"auto\.json is damaged"):
        offrl.auto(LOGS, out=copy)


@pytest.mark.slow
def test_without_time_tilt_is_handed_back(copy, caplog):
    (copy / "notes.txt").write_text("mine")
    hurried = offrl.auto(LOGS, out=copy, budget=0.1, force=True, progress=False)
    assert (hurried.chosen, hurried.policy.about["agent"]) == ("tilt", "tilt")
    assert "no time" in hurried.choice
    assert "over the budget" in caplog.text
    assert "raise it and add --force" in caplog.text
    assert (copy / "notes.txt").read_text() == "mine"


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        offrl.auto(LOGS, out=tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_few_episodes_are_all_learnt_from_and_give_no_verdict(tmp_path):
    offrl.collect("Pendulum-v1", steps=800, out=tmp_path / "logs")
    result = as_json(f"auto {tmp_path}/logs --out {tmp_path}/run")
    assert (result["verdict"], result["chosen"], result["gain"]) == ("inconclusive", "tilt", None)
    assert (
        offrl.load_policy(tmp_path / "run").about["fingerprint"] == offrl.load(tmp_path / "logs").fingerprint
    )
    assert "more episodes" in " ".join(result["remedies"]).lower()
    assert tasks.run_onnx(result["onnx"], observation=np.ones((1, 3), np.float32)).shape == (1, 1)
    assert as_json(f"evaluate {tmp_path}/run --env Pendulum-v1 --episodes 1")["mean_return"] < 0


def test_a_policy_that_is_worse_is_not_exported(tmp_path):
    def judged_worse(policy, models):
        return judge(regulate(-0.3), models)

    with mock.patch("offrl.workflows.auto.judge", judged_worse):
        found = offrl.auto(LOGS, out=tmp_path, progress=False)
    assert (found.verdict, found.onnx, found.to_json()["onnx"]) == ("worse", None, None)
    assert not (tmp_path / "policy.onnx").exists()
    assert "Keep the present controller" in found.advice
    assert "Keep the present controller" in found.report.read_text()


def test_a_controller_with_a_memory_is_copied_with_the_history_that_it_needs(tmp_path):
    logs, later = (remembering_logs(damping=0.6, seed=seed) for seed in (0, 1))
    found = offrl.auto(logs, out=tmp_path, progress=False)
    assert (found.history, found.to_json()["history"], found.chosen) == (2, 2, "bc")
    assert "is a copy of the logged" in found.advice
    assert "last 2 observations" in found.choice
    seen = np.float32([[[0.5], [1.0]], [[0.0], [-0.5]]])
    np.testing.assert_allclose(tasks.run_onnx(found.onnx, observation=seen), [[-0.8], [0.55]], atol=0.05)
    # Later logs are stacked as its own were.
    rows = offrl.predict(tmp_path, later)
    assert np.abs(rows.iloc[:, 2] - rows.iloc[:, 3]).mean() < 0.03
    assert offrl.assess(tmp_path, later).episodes == 60


@pytest.mark.parametrize(("law", "history"), [({"damping": 0.9}, 0), ({"hidden": 0.5}, None)])
def test_what_does_not_act_like_the_controller_is_neither_called_a_copy_nor_exported(law, history, tmp_path):
    found = offrl.auto(remembering_logs(**law), out=tmp_path, history=history, progress=False)
    assert (found.onnx, list(tmp_path.glob("*.onnx"))) == (None, [])
    assert "Keep the present controller" in found.advice
    assert "copy of the logged" not in found.advice + found.choice + found.report.read_text()


def test_a_history_that_auto_chose_is_remembered_for_tables_and_for_fine_tuning(tmp_path):
    arrays = remembering_logs(damping=0.6)
    table = pd.DataFrame(
        {"x": arrays["observations"][:, 0], "u": arrays["actions"][:, 0], "r": arrays["rewards"]}
    )
    table.assign(batch=table.index // 20).to_csv(tmp_path / "logs.csv", index=False)
    result = as_json(
        f"auto {tmp_path}/logs.csv --obs x --action u --reward r --episode batch --out {tmp_path}/run"
    )
    assert result["history"] == 2
    assert as_json(f"predict {tmp_path}/run {tmp_path}/logs.csv --out {tmp_path}/rows.csv")["rows"] == len(
        table
    )
    (parent,) = by_task(trials_in(tmp_path / "run"), [Task()])[0][1]
    assert find_logs([parent], None).spec == parent.checkpoint.preparation.spec


@pytest.mark.parametrize(
    ("episodes", "holdout", "judged", "why"), [(16, 0.5, 16, "trained on all"), (19, 0.4, 8, "too few")]
)
def test_without_a_verdict_it_says_why_and_counts_rightly(episodes, holdout, judged, why, tmp_path):
    found = offrl.auto(plant_logs(episodes, seed=1), holdout=holdout, out=tmp_path, progress=False).assessment
    assert (found.verdict, found.episodes, why in found.summary, bool(found.remedies)) == (
        "inconclusive",
        judged,
        True,
        True,
    )


def test_a_history_that_the_logs_cannot_take_is_refused(tmp_path):
    named = tasks.observed_as(lambda seen: {"x": seen}, tasks.logs())
    with pytest.raises(InputError, match="--history is for a plain vector"):
        offrl.auto(named, history=4, out=tmp_path)
    with pytest.raises(InputError, match="cannot be given a history of 4"):
        offrl.auto(offrl.load(tasks.logs(), history=2), history=4, out=tmp_path)


def test_the_budget_is_planned_from_what_was_measured(tmp_path):
    """Models that took 90 s of 180 leave time to compare candidates, in cheaper ones."""
    clock = Budget(180)
    clock.costs["models"], clock._started = 90, clock._started - 105
    search = Search(FirstLook(LOGS, 0), tmp_path, SearchState({}), clock)
    search.run(candidates.entrants(LOGS, varied=True)[:2])
    assert [(each.steps, each.gain is not None) for each in search.record.candidates] == [(1000, True)] * 2
    assert search.models.fit.simulator.effort < 0.5


def test_force_deletes_only_what_the_search_wrote(copy):
    own = [copy / name for name in ("candidates/cv.txt", "candidates/tilt/notes.txt", "metrics.jsonl")]
    for path in own:
        path.write_text("mine")
    mine = tasks.train("bc", copy / "candidates" / "mine").policy_path
    with (
        mock.patch("offrl.workflows.auto.choose_history", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        offrl.auto(LOGS, out=copy, force=True, progress=False)
    left = {path for path in copy.rglob("[!.]*") if path.is_file() and "mine" not in path.parts}
    assert (left, mine.exists()) == (set(own), True)


def test_every_candidate_has_a_name_that_force_knows():
    spreads = (candidates._spread(data, varied=True) for data in (LOGS, offrl.load(tasks.choices())))
    assert {each.name for spread in spreads for each in spread} == set(candidates.NAMES)


def test_rivals_are_made_side_by_side_and_listed_in_their_order(tmp_path, monkeypatch):
    field, second_is_noted = candidates.entrants(LOGS, varied=True)[:3], threading.Event()

    def made(search, entrant, maker, compared):
        assert entrant is not field[1] or second_is_noted.wait(20)
        return candidates.Candidate(entrant.name, entrant.words, steps=1)

    monkeypatch.setattr(machine, "usable_cores", lambda: 2)
    monkeypatch.setattr(Search, "_try", made)
    monkeypatch.setattr(SearchState, "save", lambda own, _: len(own.candidates) > 1 and second_is_noted.set())
    search = Search(FirstLook(LOGS, 0), tmp_path, SearchState({}), Budget(60))
    search.run(field)
    assert [each.name for each in search.record.candidates] == [each.name for each in field]


def test_when_one_rival_fails_the_others_are_saved_and_stop(tmp_path, monkeypatch):
    endless = candidates.entrants(LOGS, varied=True)[1]._replace(steps=10**8)
    monkeypatch.setattr(machine, "usable_cores", lambda: 2)

    def trained():
        return max((Checkpoint.load(each).step for each in tmp_path.rglob("checkpoint.*")), default=0)

    def fail_once_it_trains(*_):
        while not any(b'"step": 1000' in each.read_bytes() for each in tmp_path.rglob("metrics.jsonl")):
            time.sleep(0.05)
        raise OSError("disk")

    monkeypatch.setattr(Maker, "_from_tilt", fail_once_it_trains)
    record = SearchState({}, [candidates.Candidate("tilt", "", steps=1)])
    search = Search(FirstLook(LOGS, 0), tmp_path, record, clock := Budget(300))
    with pytest.raises(OSError, match="disk"):
        search.run([endless, endless._replace(name="linear", start=print)])
    assert clock.spent < 150
    assert trained() >= 1000
    assert [each.name for each in record.candidates] == ["tilt"]
