import dataclasses
import json

import pytest

import offrl
from offrl.algorithms import register
from offrl.algorithms.registry import AGENTS


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("hidden", "64,32", (64, 32)),
        ("hidden", "[64, 32]", (64, 32)),
        ("hidden", 64, (64,)),
        ("batch_size", "1e3", 1000),
        ("alpha", 2, 2.0),
        ("linear_tail", "Yes", True),
        ("linear_tail", "false", False),
        ("actor_dropout", "none", None),
        ("reward_scaling", "RAW", "raw"),
    ],
)
def test_setting_takes_its_declared_type(name, given, expected):
    value = getattr(offrl.EQL(**{name: given}), name)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("name", "given", "cure"),
    [
        ("gamma", 1.5, "at most 1"),
        ("gamma", "nan", "a number"),
        ("actor_lr", "inf", "a number"),
        ("alpha", 0, "above 0"),
        ("alpha", None, "a number"),
        ("batch_size", 2.5, "a whole number"),
        ("hidden", "64,0", "at least 1"),
        ("hidden", "", "separated by commas"),
        ("actor_dropout", 1, "below 1"),
        ("linear_tail", "perhaps", "true or false"),
        ("reward_scaling", "minmax", "one of standard"),
    ],
)
def test_impossible_setting_is_refused_with_what_it_takes(name, given, cure):
    with pytest.raises(offrl.InputError, match=f"{name} cannot be .*{cure}"):
        offrl.EQL(**{name: given})


def test_agents_are_immutable():
    with pytest.raises(dataclasses.FrozenInstanceError):
        offrl.IQL().beta = 1


@pytest.mark.parametrize("name", AGENTS)
def test_settings_are_documented_and_survive_json(name):
    (described,) = offrl.agents(name)
    assert [key for key, each in described["settings"].items() if not each["doc"]] == []
    assert AGENTS[name](**json.loads(json.dumps(AGENTS[name]().settings))) == AGENTS[name]()


@pytest.mark.parametrize(("name", "cause"), [("iql", "already"), ("My Agent", "small letters")])
def test_taken_or_unusable_name_cannot_be_registered(name, cause):
    with pytest.raises(offrl.InputError, match=cause):
        register(name, offrl.BC)
