"""The settings that the user leaves come from the logs."""

from dataclasses import replace

import pytest

import offrl
from offrl.algorithms.registry import AGENTS
from offrl.algorithms.tuning import SurveyedLogs
from tests import tasks
from tests.assessment.plants import plant_logs
from tests.environments import TRACKING

NOISY, QUIET = plant_logs(200), plant_logs(200, effect=0)
# Each agent's main setting, and whether a larger one is bolder.
CLOSENESS = {"tilt": ("beta", True), "td3bc": ("alpha", True), "rebrac": ("actor_penalty", False)}
CLOSENESS |= {"iql": ("beta", True), "eql": ("sharpness", True)}
CLOSENESS |= dict.fromkeys(("awac", "proto", "proto-td3"), ("temperature", False))
CLOSENESS |= dict.fromkeys(("calql", "edac", "mobile"), ("cloning", False)) | {"fql": ("alpha", False)}


def tuned(agent, logs=NOISY):
    return agent.tuned_to(logs)[0].settings


@pytest.mark.parametrize("name", CLOSENESS)
def test_an_agent_is_bolder_where_its_critic_can_be_trusted(name):
    setting, bolder = CLOSENESS[name]
    assert (tuned(AGENTS[name]())[setting] > tuned(AGENTS[name](), QUIET)[setting]) == bolder


def test_weighting_says_how_many_episodes_it_leaves():
    logs = SurveyedLogs(NOISY, 20, 0.9, lambda: 1.0)
    assert logs.favouring(0.25).reason.endswith("about 50 of the 200 are left.")
    assert "are left" not in logs.favouring(1.0).reason


def test_sql_drops_actions_only_where_its_critic_can_be_trusted():
    assert [tuned(offrl.SQL(), logs)["weighting"] for logs in (NOISY, QUIET)] == ["reference", "implied"]


@pytest.fixture(scope="module")
def in_other_units():
    now, then = (
        {"observation": 300 * each["observation"] - 70}
        for each in (NOISY.observations, NOISY.next_observations)
    )
    return replace(NOISY, observations=now, next_observations=then, rewards=1000 * NOISY.rewards)


@pytest.mark.parametrize("name", CLOSENESS)
def test_units_change_no_setting(name, in_other_units):
    setting, _ = CLOSENESS[name]
    assert tuned(AGENTS[name](), in_other_units)[setting] == pytest.approx(
        tuned(AGENTS[name]())[setting], rel=0.3
    )


def test_a_temperature_follows_the_scale_that_the_user_gives_the_rewards():
    assert tuned(offrl.AWAC(reward_scale=100))["temperature"] == pytest.approx(
        100 * tuned(offrl.AWAC())["temperature"]
    )


def test_what_the_user_chose_stays_even_if_it_is_the_default():
    class Own(offrl.IQL):
        tau: float = 0.005

    settings = tuned(Own(beta=3, hidden=(256, 256)))
    assert [settings[name] for name in ("beta", "hidden", "critic_hidden", "tau")] == [
        3,
        (256, 256),
        None,
        0.005,
    ]
    assert settings["actor_lr"] != offrl.IQL().actor_lr


@pytest.mark.parametrize("name", AGENTS)
def test_published_recipes_take_nothing_from_the_logs(name):
    kind = AGENTS[name]
    assert kind.preset("published").settings == kind().settings | {"from_logs": False}
    for preset in kind.presets.keys() - {"fast"}:
        assert kind.preset(preset).tuned_to(NOISY) == (kind.preset(preset), [])


def test_a_long_run_has_the_published_sizes_and_rates():
    settings = tuned(offrl.BC(schedule_steps=1_000_000))
    assert (settings["hidden"], settings["actor_lr"]) == ((256, 256), 3e-4)


def test_choices_are_stored_and_a_run_resumes_with_them_and_goes_on_learning(tmp_path):
    first = tasks.train(offrl.IQL(), tmp_path, steps=200)
    taken = {name: value for choice in first.choices for name, value in choice["settings"].items()}
    assert taken["beta"] == first.settings["beta"] != offrl.IQL().beta
    assert offrl.load_policy(tmp_path).about["choices"] == list(first.choices)

    same = tasks.train(offrl.IQL(), tmp_path, steps=None)
    longer = tasks.train(offrl.IQL(), tmp_path, steps=400)
    assert (same.steps, longer.resumed_from, longer.settings, longer.choices) == (
        200,
        200,
        first.settings,
        first.choices,
    )
    assert (longer.policy.act([0.5, 0.5]) != first.policy.act([0.5, 0.5])).all()
    for other in (offrl.IQL(beta=3), offrl.IQL.preset("published")):
        with pytest.raises(offrl.InputError, match="was trained otherwise"):
            tasks.train(other, tmp_path, steps=400)


def test_a_setting_that_was_chosen_must_be_chosen_again_to_resume(tmp_path):
    tasks.train(offrl.BC(actor_lr=0.01), tmp_path)
    with pytest.raises(offrl.InputError, match=r"actor_lr was 0\.01"):
        tasks.train(offrl.BC(), tmp_path)


def test_steps_come_from_the_logs(tmp_path):
    assert tasks.train(offrl.BC(), tmp_path, NOISY, steps=None).steps == 2000


def test_fine_tuning_keeps_the_networks_and_their_closeness_and_slows_the_actor(tmp_path):
    before = tasks.train(offrl.IQL(), tmp_path / "run", steps=200).settings
    options = {"data": tasks.logs(), "steps": 2, "eval_episodes": 1, "progress": False}
    after = offrl.finetune(tmp_path / "run", TRACKING, out=tmp_path / "on", **options).trials[0].settings
    kept = "hidden", "gamma", "beta", "tau"
    assert [after[name] for name in kept] == [before[name] for name in kept]
    assert before["actor_lr"] > after["actor_lr"] == 1e-4


def test_an_agent_object_that_takes_over_gets_the_widths_that_the_logs_chose(tmp_path):
    tasks.train(offrl.IQL(), tmp_path / "run")
    options = {"data": tasks.logs(), "steps": 2, "eval_episodes": 1, "progress": False}
    run = offrl.finetune(tmp_path / "run", TRACKING, agent=offrl.AWAC(), out=tmp_path / "on", **options)
    assert run.trials[0].settings["hidden"] == (64, 64)
