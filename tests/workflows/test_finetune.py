import json
import shutil
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.nn.arrays import fill
from offrl.storage import under
from tests import tasks
from tests.algorithms import tables
from tests.cli.commands import as_json
from tests.environments import TRACKING, Scripted, Tracking
from tests.reference import assert_close
from tests.tasks import logs, saved, small

FROZEN = {"warmup_steps": 16, "replay_capacity": 16, "batch_size": 64}


@pytest.fixture(autouse=True)
def folder_with_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("logs.npz", **logs())


def offline(name, out="offline"):
    return tasks.train(name, out, "logs.npz")


def finetune(run="offline", env=Tracking, out="tuned", steps=16, settings=None, **options):
    """By default it only collects, so that what was handed over stays as it was."""
    settings = FROZEN | (settings or {})
    return offrl.finetune(run, env, steps=steps, out=out, settings=settings, progress=False, **options).trials


def predicted_returns(trial):
    """By the live and the target critics, in the logs' own units."""
    checkpoint, arrays = saved(trial), logs()
    template = small("td3").init(np.random.default_rng(0), trial.policy.spec).critics
    critics, units = fill(template, under("critics/", checkpoint.state)), checkpoint.preparation.rewards
    inputs = tasks.scaled(trial.policy, arrays["observations"]), arrays["actions"]
    return np.array([critics.live(*inputs), critics.target(*inputs)]) / units.scale + units.baseline


@pytest.mark.parametrize(
    ("source", "agent", "afresh"),
    [
        ("iql", "awac", []),
        ("iql", "proto", []),
        ("iql", "td3bc", []),
        ("td3bc", "sac", []),
        ("td3bc", "iql", ["value"]),
        ("bc", None, ["critics"]),
    ],
)
def test_another_agent_takes_over_the_actor_and_critics(source, agent, afresh, caplog):
    before, (after,) = offline(source), finetune(agent=agent)
    observations = logs()["observations"]
    assert after.agent == (agent or "awac")
    np.testing.assert_array_equal(after.policy.act(observations), before.policy.act(observations))
    assert [part for part in ("critics", "value") if f"its {part} afresh" in caplog.text] == afresh
    if "critics" not in afresh:
        assert_close(predicted_returns(after), predicted_returns(before))
    if agent == "td3bc":
        assert saved(after).preparation.rewards.baseline == 0 != saved(before).preparation.rewards.baseline
        state = tasks.saved_state(after)
        assert tables.same(state.target_actor, state.actor.network)


def test_a_gaussians_deviation_carries_over_between_its_forms():
    before, (after,) = offline("iql"), finetune(agent="awac")
    assert_close(after.policy.network.log_std.bias, before.policy.network.log_std.bias.clip(max=-0.06))


@pytest.mark.slow
def test_the_behaviour_model_is_taken_over_or_else_left_out():
    before, (after,) = offline("proto"), finetune(agent="proto-td3")
    np.testing.assert_equal(
        under("behaviour/", saved(after).state), under("behaviour/network/", saved(before).state)
    )
    offline("iql", "other")
    assert not under("behaviour/", saved(finetune("other", out="second", agent="proto")[0]).state)


def test_parts_that_do_not_fit_are_named(caplog):
    offline("td3bc")
    with pytest.raises(
        offrl.InputError, match=r"actor does not fit sac: layers/0/weight was \(2, 32\).*hidden=32,32"
    ):
        finetune(agent="sac", settings={"hidden": "8,8"})
    finetune(agent="sac", settings={"critic_norm": "before-relu"})
    assert "critics afresh: critic_norm was none, and is now before-relu" in caplog.text


@pytest.mark.slow
def test_rlpd_trains_its_ensemble_many_times_for_each_step():
    offline("td3bc")
    changes = {"warmup_steps": 14, "critics": 3}
    state = saved(finetune(agent="sac", preset="rlpd", settings=changes)[0]).state
    assert (state["critics/learner/count"], state["actor/count"]) == (40, 2)
    assert "critics/target/members/2/norms/0/scale" in state


def test_the_report_has_the_start_the_lowest_the_last_and_the_loss():
    offline("td3bc")
    returns = cycle([[10, 4, 8, 12, 13], [0] * 9])  # For evaluation, then for acting.
    (trial,) = finetune(env=lambda: Scripted(*next(returns)), eval_every=4, eval_episodes=1)
    assert (trial.start_return, trial.lowest_return, trial.mean_return) == (10, 4, 13)
    assert trial.return_lost == pytest.approx((3 + 4 + 1 + 0) / 4)


@pytest.mark.parametrize(("agent", "weight"), [(offrl.TD3BC(alpha=0), 1), (offrl.ReBRAC(actor_penalty=2), 2)])
def test_cloning_is_annealed_online_alone(agent, weight):
    batch = tables.batch_of([[0.9], [-0.9]])
    state, agent = tables.state_of(agent, batch), agent.replace(final_cloning=0.04)
    plain = tables.update(agent, state, batch, progress=1.0)[1]
    for progress, share in ((0.0, 1), (0.5, 0.2), (1.0, 0.04)):
        annealed = tables.update(agent, state, batch, progress=progress, online=True)[1]
        assert_close(
            plain["actor_loss"] - annealed["actor_loss"], (1 - share) * weight * plain["cloning_loss"]
        )


def test_logs_are_found_by_the_record_and_checked_by_their_fingerprint():
    offline("td3bc")
    shutil.move("logs.npz", "moved.npz")
    with pytest.raises(offrl.InputError, match="say where with --data"):
        finetune()
    np.savez("logs.npz", **logs(seed=1))
    with pytest.raises(offrl.InputError, match="not the logs that the run was trained on"):
        finetune()
    assert finetune(data="moved.npz")[0].steps == 16


def test_each_trial_is_fine_tuned_and_a_fine_tuned_run_can_be_again():
    offrl.train([small("td3bc"), small("proto")], "logs.npz", steps=20, out="offline", progress=False)
    first, second = finetune(), finetune("tuned", out="again")
    assert [trial.agent for trial in second] == ["td3bc", "proto"]
    for before, after in zip(first, second, strict=True):
        assert tasks.bits(saved(before)) == tasks.bits(saved(after))


def test_the_source_run_cannot_be_overwritten():
    trial = offline("td3bc")
    with pytest.raises(offrl.InputError, match="holds the run that is being fine-tuned"):
        finetune(out="offline", force=True)
    assert trial.policy_path.exists()


def test_a_source_that_was_trained_further_is_another_starting_point():
    offline("td3bc")
    finetune()
    tasks.train("td3bc", "offline", "logs.npz", steps=30)
    with pytest.raises(offrl.InputError, match=r"starting point was td3bc at step 20.*now td3bc at step 30"):
        finetune()


def test_an_agent_that_only_the_file_names_is_never_imported(tmp_path, monkeypatch):
    class Mine(offrl.BC):
        __module__, __qualname__ = "planted", "Mine"

    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    tasks.train(Mine(hidden=(32, 32), batch_size=64), "offline", "logs.npz")
    assert json.loads((tmp_path / "offline/run.json").read_text())["trials"] == ["planted-Mine-seed0"]
    with pytest.raises(offrl.InputError, match="Name it with --agent"):
        finetune()


def test_trials_of_different_logs_are_not_given_the_same_ones():
    offrl.train([small("bc"), small("td3bc")], "logs.npz", steps=1, out="offline", progress=False)
    tasks.train("td3bc", "offline_too", logs(seed=1), steps=1)
    shutil.copytree("offline_too/td3bc-seed0", "offline/td3bc-seed0", dirs_exist_ok=True)
    with pytest.raises(offrl.InputError, match="trained on different logs"):
        finetune()


def test_a_run_that_ran_out_of_patience_is_named_by_the_steps_that_it_was_given():
    options = {"env": lambda: Scripted(5, 1), "eval_every": 10, "eval_episodes": 1, "patience": 1}
    assert tasks.train("td3bc", "offline", "logs.npz", steps=100, **options).steps == 20
    assert finetune()[0].policy.about["parent"].startswith("td3bc at step 100 ")


@pytest.mark.slow
def test_a_run_of_a_data_frame_finds_its_logs_in_a_table_with_or_without_flags():
    arrays = logs()
    cells = np.column_stack([arrays[name] for name in ("observations", "actions", "rewards")])
    frame = pd.DataFrame(cells, columns=["x", "y", "u", "v", "pay"])
    frame.to_csv("logs.csv", index=False)
    frame.rename(columns={"pay": "wage"}).to_csv("renamed.csv", index=False)
    tasks.train("td3bc", "offline", offrl.load(frame, obs="x,y", action="u,v", reward="pay"))
    assert finetune(data="logs.csv")[0].steps == 16
    command = f"finetune offline --env {TRACKING} --steps 16 --out flagged --data renamed.csv"
    frozen = " ".join(f"--set {key}={value}" for key, value in FROZEN.items())
    assert as_json(f"{command} {frozen} --obs x,y --action u,v --reward wage")["trials"][0]["steps"] == 16


@pytest.mark.parametrize("scheme", [{}, {"offline_fraction": 0, "replay_seed": 100}], ids=["pool", "seeded"])
def test_the_better_episodes_stay_favoured_online(scheme):
    good = np.arange(tasks.ROWS) // tasks.EPISODE % 4 == 0
    np.savez("logs.npz", **logs(rewards=np.where(good, 100, 50)))
    tasks.train(small("td3bc", episode_share=0.25, reward_scaling="raw"), "offline", "logs.npz")
    drawn = []

    def look(session, row):
        drawn[:] = [session.batch(step).reward for step in range(100)]

    finetune(steps=100, settings={"warmup_steps": 100, "replay_capacity": 200} | scheme, callbacks=look)
    rewards = np.concatenate(drawn)
    assert (rewards == 100).sum() > 20 * (rewards == 50).sum()
    assert (rewards <= 0).mean() == pytest.approx(0.5 if scheme else 100 / 1100, abs=0.02)


@pytest.mark.slow
def test_a_second_fine_tuning_keeps_what_the_first_took_from_the_logs():
    first = tasks.train(offrl.TD3BC(hidden=(8,)), "offline", "logs.npz")
    finetune(settings={"schedule_steps": 300_000})
    (again,) = finetune("tuned", out="again")
    for name in ("alpha", "tau", "critic_lr"):
        assert again.settings[name] == first.settings[name] != offrl.TD3BC().settings[name]
