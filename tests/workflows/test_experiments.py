"""Seeds, sweeps, suites and trackers."""

import gc
import json

import gymnasium as gym
import numpy as np
import pytest

import offrl
from offrl.errors import InputError
from offrl.experiments.suites import Task, read_suite
from offrl.experiments.variants import Changes
from tests import tasks
from tests.cli.commands import SMALL, as_json
from tests.execution.mischief import Target

TARGET = "Target-v0"
SUITE = f"""
steps = 20
env = "{TARGET}"
settings = {{ hidden = [32, 32], batch_size = 64, actor_lr = 0.003, rebrac.critic_lr = 0.1 }}

[tasks.first]
data = "../first.npz"
reference_returns = [-1, 0]

[tasks.second]
data = ["../sec*.npz"]
steps = 30
settings.actor_lr = 0.001
"""


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(gym.registry, TARGET, gym.envs.registration.EnvSpec(TARGET, Target))
    for seed, name in enumerate(("first", "second")):
        np.savez(name, **tasks.logs(seed=seed))
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans" / "suite.toml").write_text(SUITE)
    return "plans/suite.toml"


def labels(agents, sweep, settings=None, aux=None):
    return [each.swept for each in Changes(None, aux, None, settings, sweep).variants(agents, Task())]


def test_a_sweep_multiplies_only_the_agents_that_take_it():
    swept = labels([offrl.TD3BC(), offrl.BC()], {"td3bc.alpha": "0.10,1e0", "hidden": "[8,8],4"})
    both = [f" alpha={alpha} hidden={hidden}" for alpha in ("0.1", "1") for hidden in ("8x8", "4")]
    assert swept == [*both, " hidden=8x8", " hidden=4"]
    assert labels([offrl.DQN()], {"aux": "none,mico"}) == [" aux=none", " aux=mico"]
    assert labels([offrl.DQN()], {"mico.weight": [0.5]}, aux="mico") == [" mico.weight=0.5"]


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        ({"alfa": "1,2"}, "Did you mean alpha"),
        ({"iql.beta": "1,2"}, "this run trains td3bc"),
        ({"alpha": "1,1.0"}, "alpha=1 twice"),
        ({"alpha": "1,,2"}, "alpha cannot be ''"),
        ({"alpha": 1}, "has no values"),
        ({"tau": [0.1]}, "both set and swept"),
        ({"alpha": range(1000), "gamma": np.linspace(0, 1, 1000)}, "1,000,000 trials"),
    ],
)
def test_a_bad_sweep_is_refused(sweep, words):
    with pytest.raises(InputError, match=words):
        labels([offrl.TD3BC()], sweep, {"tau": 0.2})


def test_a_suite_trains_every_task_and_grows_by_seeds_and_fine_tunes(suite):
    first = as_json(f"train td3bc --suite {suite} --out run")["trials"]
    assert [(each["task"], each["steps"], each["settings"]["actor_lr"]) for each in first] == [
        ("first", 20, 0.003),
        ("second", 30, 0.001),
    ]
    more = as_json(f"train td3bc --suite {suite} --seeds 2 --out run")["trials"]
    assert [(each["seed"], each["resumed_from"]) for each in more] == [(0, 20), (1, 0), (0, 30), (1, 0)]
    assert more[0] == first[0] | {"resumed_from": 20}
    alone = as_json(
        f"train td3bc second.npz {SMALL} --set actor_lr=0.001 --seed 1 --steps 30 --env {TARGET} --out one"
    )
    assert alone["trials"][0]["mean_return"] == more[3]["mean_return"]

    with pytest.raises(InputError, match="several tasks"):
        offrl.finetune("run", TARGET, steps=5, out="tuned")
    tuned = as_json(f"finetune run --suite {suite} --seeds 3 --sweep tau=0.5 --steps 5 --out tuned")["trials"]
    assert [each["start_return"] for each in tuned] == [
        offrl.evaluate(more[parent]["policy"], TARGET, seed=10 * each["seed"]).mean_return
        for each, parent in zip(tuned, (0, 1, 0, 2, 3, 2), strict=True)
    ]
    assert tuned[5]["policy"] == "tuned/second-td3bc-tau=0.5-seed2/policy.safetensors"


def test_fine_tuning_a_sweep_keeps_its_values_and_uses_each_trial_that_has_a_policy(suite, tmp_path, caplog):
    (tmp_path / suite).write_text(SUITE[: SUITE.index("[tasks.second]")])
    trained = offrl.train("td3bc", suite=suite, seeds=2, sweep={"actor_lr": [0.01, 0.02]}, out="run").trials
    for failed in trained[2:]:
        failed.policy_path.unlink()
    tuned = offrl.finetune("run", suite=suite, seed=1, steps=1, out="tuned").trials
    assert [(each.seed, each.settings["actor_lr"], each.start_return) for each in tuned] == [
        (1, 0.01, trained[1].mean_return),
        (2, 0.01, offrl.evaluate(trained[0].policy, TARGET, seed=20).mean_return),
    ]
    assert "actor_lr=0.02-seed1 has no policy" in caplog.text
    slower = offrl.finetune("run", suite=suite, seeds=1, steps=1, settings={"actor_lr": 0}, out="slower")
    assert slower.trials[0].label == "td3bc actor_lr=0.01 actor_lr=0"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[tasks.first]", "[tasks.first", "cannot be read"),
        ("[tasks.", "[task.", "has no tasks"),
        ("tasks.first", 'tasks."../up"', "cannot be called"),
        ("reference_returns", "references", "Did you mean reference_returns"),
        ("[-1, 0]", "[0, 0]", "two rising numbers"),
        ("steps = 30", 'steps = "many"', "a whole number"),
        ("rebrac.critic_lr", "rebrac.critic_rl", "no setting 'critic_rl'"),
        ("sec*", "third", "third"),
    ],
)
def test_a_bad_suite_is_refused_before_anything_is_trained(suite, tmp_path, old, new, words):
    (tmp_path / suite).write_text(SUITE.replace(old, new))
    with pytest.raises(InputError, match=words):
        offrl.train("bc", suite=suite, out="run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("env", ["os:Anything-v0", "this.that:Other-v1"])
def test_a_suite_cannot_make_us_import_a_module(tmp_path, env):
    (tmp_path / "suite.toml").write_text(f'[tasks.a]\nenv = "{env}"')
    with pytest.raises(InputError, match="imports a module"):
        read_suite(tmp_path / "suite.toml")


def test_a_preset_gives_its_steps_unless_they_are_set(tmp_path, monkeypatch):
    monkeypatch.setattr(offrl.BC, "preset_steps", {"fast": 12})
    for steps, made in (None, 12), (7, 7):
        options = {"preset": "fast", "settings": {"hidden": (32, 32), "batch_size": 64}, "steps": steps}
        trial = tasks.train(offrl.BC(), tmp_path / str(made), **options)
        assert (trial.steps, trial.settings["schedule_steps"]) == (made, made)


def test_tensorboard_reads_back_the_metrics(tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from tensorboard.util.tensor_util import make_ndarray

    for steps in (1000, 2000):
        folder = tasks.train("bc", tmp_path, steps=steps, track="tensorboard").policy_path.parent
    read = events.EventAccumulator(str(folder / "tracking")).Reload().Tensors("actor_loss")
    assert [(each.step, make_ndarray(each.tensor_proto)) for each in read] == [
        (row["step"], pytest.approx(row["actor_loss"])) for row in tasks.metrics(folder)
    ]
    tasks.train("bc", tmp_path, force=True)
    assert not (folder / "tracking").exists()


def test_wandb_keeps_the_metrics_and_settings_offline(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    for name, value in offline.items():
        monkeypatch.setenv(name, value)
    try:
        folder = tasks.train("bc", tmp_path / "run", track="wandb").policy_path.parent
    finally:
        wandb.teardown()
    (log,) = folder.glob("tracking/wandb/offline-run-*/*.wandb")
    (row,) = tasks.metrics(folder)
    assert json.dumps(row["actor_loss"]).encode() in log.read_bytes()
    assert b"batch_size" in log.read_bytes()


def test_an_unknown_tracker_is_refused(tmp_path):
    with pytest.raises(InputError, match="tensorboard, wandb"):
        tasks.train("bc", tmp_path, track="mlflow")


def test_a_tasks_setting_beats_the_suites_however_each_is_spelt(tmp_path):
    path = tmp_path / "suite.toml"
    path.write_text(
        "settings = {td3bc.alpha = 0.1, tau = 0.5}\n[tasks.a]\nsettings = {alpha = 40, td3bc.tau = 1}"
    )
    (variant,) = Changes().variants([offrl.TD3BC()], read_suite(path)[0])
    assert (variant.agent.alpha, variant.agent.tau) == (40, 1)


def test_a_suite_whose_logs_count_returns_otherwise_is_not_compared_with_them(tmp_path):
    np.savez(tmp_path / "logs.npz", **tasks.logs())
    (suite := tmp_path / "suite.toml").write_text(
        'compare_with_logs = false\n[tasks.maze]\ndata = "logs.npz"'
    )
    (trial,) = offrl.train(
        tasks.small("bc"), suite=suite, steps=1, out=tmp_path / "run", progress=False
    ).trials
    assert (trial.logged_return, trial.policy.about["logged_return"]) == (None, None)


def test_a_suite_holds_one_tasks_logs_at_a_time(tmp_path):
    for seed in range(3):
        np.savez(tmp_path / f"{seed}.npz", **tasks.logs(seed=seed))
    (tmp_path / "suite.toml").write_text("".join(f'[tasks.t{n}]\ndata = "{n}.npz"\n' for n in range(3)))
    held = []

    def look(session, row):
        gc.collect()
        alive = [each for each in gc.get_objects() if type(each) is offrl.Dataset and each.source]
        held.append([each.files[0].stem for each in alive if each.files[0].parent == tmp_path])

    agent, suite = tasks.small("bc"), tmp_path / "suite.toml"
    offrl.train(agent, suite=suite, steps=5, out=tmp_path / "run", callbacks=look, progress=False)
    assert held == [["0"], ["1"], ["2"]]


@pytest.mark.parametrize("option", ["settings", "sweep"])
def test_a_mistyped_setting_is_refused_before_the_logs_are_read(tmp_path, option):
    with pytest.raises(InputError, match=r"no setting 'alpah' in cql.*alpha"):
        offrl.train("cql", tmp_path / "absent.npz", out=tmp_path / "run", **{option: {"alpah": [1]}})
