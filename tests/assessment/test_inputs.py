"""What `assess` is given: functions, policies with a past, and the command line."""

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.assessment import fit_models, judge
from offrl.data.digests import episodes_seen, sketch
from offrl.data.selection import select_episodes
from tests.assessment.plants import STEPS, alternating_logs, outcomes, plant_logs, regulate, run_plant
from tests.cli import commands
from tests.policy.policies import constant
from tests.public import public_path


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda seen: np.zeros((len(seen), 2)), r"Give \(\d+, 1\)"),
        (lambda seen: 0.0, "gave the shape"),
        (lambda seen: seen * np.nan, "NaN"),
        (lambda seen: (seen, None), "Give the actions alone"),
        (offrl.BC(), "type BC cannot be judged"),
        (constant("deterministic"), "differ in their observation"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(policy, message):
    with pytest.raises(offrl.InputError, match=message):
        offrl.assess(policy, plant_logs())


@pytest.mark.parametrize(
    ("answer", "message"), [([0.5, 0.6], "add up to 1"), ([2], "the logs have only 0, 1")]
)
def test_impossible_choices_are_refused(alternating, answer, message):
    with pytest.raises(offrl.InputError, match=message):
        judge(lambda seen: np.tile(answer, (len(seen), 1)), alternating)


@pytest.mark.parametrize(
    ("options", "message"), [({"history": 2}, "already loaded"), ({"sead": 1}, "no option 'sead'")]
)
def test_keywords_that_loaded_logs_cannot_take_are_refused_by_their_cause(options, message):
    with pytest.raises(offrl.InputError, match=message):
        offrl.assess(regulate(0), plant_logs(), **options)


def test_models_are_fitted_to_a_dataset_and_not_to_its_source():
    with pytest.raises(offrl.InputError, match=r"offrl\.load"):
        fit_models(run_plant(regulate(0), 2, seed=0, noise=1))


def test_a_function_sees_observations_as_they_were_logged():
    arrays = run_plant(regulate(0), 2, seed=0, noise=1)
    level = arrays["observations"]
    del arrays["next_observations"]
    arrays["observations"] = {"tank": (level, 2 * level), "air": 3 * level}
    evidence = offrl.assess(lambda seen: (seen["air"] - seen["tank"][1]) / 9, arrays)._evidence
    np.testing.assert_allclose(evidence.proposed_actions[:5], level[:5] / 9, atol=1e-6)


@pytest.mark.parametrize("episodes", [30, 400])
def test_trained_episodes_are_recognised_in_subsets_and_supersets(episodes):
    logs = plant_logs(2 * episodes)
    trained = np.random.default_rng(0).permutation(2 * episodes) < episodes
    about = {"sketch": sketch(select_episodes(logs, trained))}
    np.testing.assert_array_equal(episodes_seen(about, logs), trained)
    assert episodes_seen(about, select_episodes(logs, trained & (np.arange(2 * episodes) < 9))).all()
    assert not episodes_seen(about, plant_logs(seed=1)).any()


def test_logs_cut_another_way_are_recognised():
    arrays = run_plant(regulate(0), 30, seed=0, noise=1)
    assert episodes_seen({"sketch": sketch(offrl.load(arrays))}, offrl.load(arrays, segment=7)).all()


def test_steps_that_repeat_by_chance_are_not_taken_for_training():
    logs = alternating_logs(episodes=40, steps=100)
    trained = np.arange(40) < 20
    about = {"sketch": sketch(select_episodes(logs, trained))}
    assert not episodes_seen(about, select_episodes(logs, ~trained)).any()
    assert episodes_seen(about, select_episodes(logs, np.arange(40) < 10)).all()


def test_a_policy_without_a_sketch_knows_only_its_whole_logs():
    logs = plant_logs()
    assert episodes_seen({"fingerprint": logs.fingerprint}, logs).all()
    assert episodes_seen({"fingerprint": logs.fingerprint}, plant_logs(seed=1)) is None


def test_better_is_withheld_on_training_episodes(plant):
    class Trained(offrl.Policy):
        def decide(self, observations, rng=None, actuators=None):
            return -observations["observation"]

    scaler = offrl.policy.ObservationScaler.identity(plant.data.spec)
    found = judge(Trained(scaler, None, {"sketch": sketch(plant.data)}), plant)
    assert found.gain_interval[0] > found.margin
    assert (found.verdict, outcomes(found)["unseen episodes"]) == ("inconclusive", "failed")


def test_the_command_remembers_table_flags_and_leaves_out_training_episodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arrays = run_plant(regulate(0.05), 30, seed=0, noise=0.5)
    columns = {
        "level": arrays["observations"][:, 0],
        "valve": arrays["actions"][:, 0],
        "waste": -arrays["rewards"],
    }
    table = pd.DataFrame(columns | {"batch": np.arange(30 * STEPS) // STEPS})
    table[: 15 * STEPS].to_csv("early.csv", index=False)
    table[: 3 * STEPS].to_csv("few.csv", index=False)
    table.to_csv("all.csv", index=False)
    flags = "--obs level --action valve --cost waste --episode batch --history 2"
    commands.as_json(f"train bc early.csv {flags} --steps 20 --out run {commands.SMALL}")

    result = commands.as_json("assess run all.csv")
    assert result["episodes"] == 15
    assert result["gain_interval"][0] < result["gain"] < result["gain_interval"][1]
    assert "cost per episode" in result["summary"]
    assert any("trained on 15 episodes" in check["words"] for check in result["checks"])

    text = " ".join(commands.offrl("assess run few.csv").stdout.split())
    assert text.startswith("INCONCLUSIVE")
    assert "trained on all of these 3 episodes" in text
    assert "What would settle it: - Log more episodes" in text


def test_two_penicillin_batches_are_too_few():
    files = sorted(public_path("data/penicillin").glob("*.csv"))
    names = list(pd.read_csv(files[0], nrows=0).columns)
    flags = {
        "obs": names[7:-1],
        "action": names[1:7],
        "reward": names[-1],
        "action_offset": 1,
        "reward_offset": 1,
    }
    found = offrl.assess(lambda seen: np.zeros((len(seen), 6)), files, **flags)
    assert (found.verdict, found.episodes) == ("inconclusive", 2)
    assert "too few episodes" in found.summary


@pytest.mark.slow
def test_random_and_flipped_policies_are_worse_than_the_pendulum_expert(tmp_path):
    whole = offrl.load(public_path("data/d3rlpy/pendulum_v1.1.0.h5"))
    late, rng = np.arange(whole.episodes) >= 450, np.random.default_rng(0)
    models, agent = fit_models(select_episodes(whole, late)), offrl.BC(hidden=(64, 64), actor_lr=1e-3)
    clone = offrl.train(agent, select_episodes(whole, ~late), steps=3000, out=tmp_path, progress=False).policy
    assert judge(lambda seen: -clone.act(seen), models).verdict == "worse"
    assert judge(lambda seen: rng.uniform(-2, 2, len(seen)), models).verdict == "worse"
    assert judge(lambda seen: (10 * seen[:, 1] + 2 * seen[:, 2]).clip(-2, 2), models).verdict == "worse"


@pytest.mark.parametrize(
    "export",
    [lambda x: x.round(3), lambda x: x.round(2), lambda x: x.astype(np.float16)],
    ids=["three decimals", "two decimals", "float16"],
)
def test_trained_episodes_are_recognised_after_rounding_and_trimming(export):
    def logs(log, change):
        return offrl.load(
            log | {name: change(log[name]) for name in ("observations", "next_observations", "actions")}
        )

    old, fresh = (run_plant(regulate(0.3), 60, seed, noise=0.5) for seed in (0, 1))
    about = {"sketch": sketch(logs(old, lambda x: x.round(4)))}
    mixed = {name: np.concatenate([old[name][3:600], fresh[name]]) for name in old}
    assert episodes_seen(about, logs(mixed, export)).tolist() == [True] * 30 + [False] * 60
    assert not episodes_seen(about, logs(fresh, export)).any()
