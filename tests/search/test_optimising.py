"""The candidate that is improved in a model, and the verdict on a pick that learnt from every episode."""

import json
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import offrl
from offrl.assessment.models import FirstLook
from offrl.experiments.search import candidates, optimising
from offrl.experiments.search.cross_fitting import _flattery
from offrl.experiments.search.optimising import optimise
from offrl.training.checkpoint import Checkpoint
from tests import tasks
from tests.assessment.plants import plant_logs, regulate, true_gain

ENTRANTS = candidates.entrants


def test_it_nears_the_best_controller(tmp_path):
    """u = -1.8 x leaves only the disturbance."""
    logs = plant_logs()
    clone, simulator = tasks.train("bc", tmp_path, logs).policy, FirstLook(logs, 0).simulator(5, effort=0.4)
    improved = optimise(clone, simulator, np.random.default_rng(0))
    assert true_gain(improved.act, logs) > 0.95 * true_gain(regulate(1.8), logs)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    with mock.patch(
        "offrl.experiments.search.standing.entrants", lambda *logs, **facts: ENTRANTS(*logs, **facts)[:3]
    ):
        return offrl.auto(plant_logs(episodes=30), out=tmp_path_factory.mktemp("few"), progress=False)


@pytest.mark.slow
def test_with_few_episodes_the_exported_policy_learnt_from_all_and_is_the_one_judged(few):
    logs = plant_logs(episodes=30)
    assert (few.verdict, few.assessment.episodes) == ("better", 30)
    assert few.chosen.endswith("-on-all")
    assert few.policy.about["fingerprint"] == logs.fingerprint
    truth = true_gain(lambda seen: tasks.run_onnx(few.onnx, observation=np.float32(seen)), logs)
    assert few.assessment.gain == pytest.approx(truth, rel=0.1)
    again = offrl.auto(logs, out=few.report.parent, progress=False)
    assert again.assessment == few.assessment
    with pytest.raises(offrl.InputError, match="other use of the held-out episodes"):
        offrl.auto(logs, out=few.report.parent, holdout=0.5)


@pytest.mark.slow
def test_the_optimised_checkpoint_holds_the_optimised_actor_and_force_clears_it(few):
    folder = few.report.parent / "candidates" / "optimised"
    saved, policy = Checkpoint.load(folder / "checkpoint.safetensors"), offrl.load_policy(folder)
    np.testing.assert_array_equal(
        saved.state["actor/network/body/layers/0/weight"], policy.network.layers[0].weight
    )
    assert "optimised" in [
        each["name"] for each in json.loads((folder.parents[1] / "auto.json").read_text())["candidates"]
    ]
    with (
        mock.patch("offrl.workflows.auto.choose_history", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        offrl.auto(plant_logs(episodes=30), out=few.report.parent, force=True, progress=False)
    assert not folder.parent.exists()


@pytest.mark.parametrize(
    ("own", "other", "outcome", "discount"),
    [(10, 4, "warning", 6), (4, 10, "warning", 0), (10, -1, "failed", 0), (10, None, "failed", 0)],
)
def test_what_the_twin_loses_on_the_other_half_is_taken_off(own, other, outcome, discount):
    twin = SimpleNamespace(gain=other, _evidence=SimpleNamespace(episode_gains=np.ones(20)))
    assert (_flattery(own, twin).outcome, _flattery(own, twin).discount) == (outcome, discount)


@pytest.mark.parametrize(("each", "updates"), [(0.05, optimising.UPDATES), (1, 61)])
def test_the_clock_changes_the_rates_only_where_time_is_short(monkeypatch, each, updates):
    def rates(compiling, each):
        clock, seen = [0.0], []
        monkeypatch.setattr(optimising, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        for rate in optimising._rates(seconds=100):
            clock[0] += each if seen else compiling
            seen.append(rate)
        return seen

    slow = rates(40, each)
    assert len(slow) == updates
    assert slow[-1] < 1e-3 * max(slow)
    assert (slow == rates(0, 0)) == (updates == optimising.UPDATES)
