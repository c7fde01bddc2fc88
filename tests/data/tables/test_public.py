"""Tables that other people made give the figures that their sources state, and train an agent."""

import numpy as np
import pytest

import offrl
from tests.public import public_path

FEEDS = (
    "Discharge rate,Sugar feed rate,Soil bean feed rate,Aeration rate,Back pressure,Water injection/dilution"
)
PENICILLIN = {"obs": "*", "action": FEEDS, "reward": "Yield Per Step", "time": "Time Step"}
OFFSETS = {"action_offset": 1, "reward_offset": 1}
ACROBOT = {"obs": "state_*", "action": "action", "discrete": True, "reward": "reward", "time_limit": 500}
CARTPOLE = {"obs": "state_*,config_*", "action": "action_command", "discrete": True, "reward": "alive"}


@pytest.mark.parametrize(
    ("name", "options", "rows", "episodes", "terminals", "mean_return"),
    [
        ("penicillin", PENICILLIN | OFFSETS, 2300, 2, 0, 3627.9),
        ("coach", ACROBOT | {"episode": "episode_id", "time": "transition_number"}, 9834, 30, 17, -326.2),
        ("bonsai", CARTPOLE | {"episode": "episode", "derive": "alive=1"}, 5000, 100, 0, 50),
    ],
)
def test_it_loads_as_listed_and_trains(name, options, rows, episodes, terminals, mean_return):
    dataset = offrl.load(public_path(f"data/{name}"), **options)
    assert (dataset.rows, dataset.episodes, dataset.terminals.sum()) == (rows, episodes, terminals)
    assert dataset.mean_return == pytest.approx(mean_return, abs=0.05)
    run = offrl.train(offrl.BC(hidden=(8,)), dataset, steps=3, out="run", progress=False)
    proposed = offrl.predict(run.policy, public_path(f"data/{name}")).filter(like="_proposed")
    assert (len(proposed), np.isfinite(proposed.to_numpy(float)).all()) == (rows, True)


def test_the_fermenters_observations_show_their_own_action_until_the_offsets_are_given():
    for options, shown in ({}, True), (OFFSETS, False):
        warnings = offrl.inspect(public_path("data/penicillin"), **PENICILLIN, **options)["warnings"]
        assert any("--action-offset 1" in warning for warning in warnings) == shown
