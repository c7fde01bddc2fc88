import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.assessment import importance
from offrl.assessment.episodes import Episodes
from offrl.assessment.fqe import Values, fit_values
from tests.assessment.plants import alternating_logs, regulate, run_plant


@pytest.fixture(scope="module")
def coin():
    """Two choices logged equally often, which pay 1 and 0."""
    choice = np.arange(200) % 2
    table = pd.DataFrame({"x": 0, "choice": choice, "pay": 1 - choice, "p": 0.5})
    flags = {"obs": "x", "action": "choice", "discrete": True, "reward": "pay", "propensity": "p"}
    return Episodes(offrl.load(table, one_step=True, **flags))


def test_weighted_sampling_gives_the_closed_form(coin):
    opinion = importance.weighted_sampling(coin, np.tile([0.9, 0.1], (200, 1)))
    assert (opinion.mean_return, opinion.gain) == pytest.approx((0.9, 0.4))
    assert opinion.effective_sample_size == pytest.approx(200 / (0.5 * 1.8**2 + 0.5 * 0.2**2))


def test_every_method_gives_the_closed_form_for_a_policy_of_chances(coin):
    found = offrl.assess(lambda seen: np.tile([0.9, 0.1], (len(seen), 1)), coin.data, fqe=True)
    assert found.logged_return + found.gain == pytest.approx(0.9, abs=0.03)  # The replay draws 1,000 choices.
    assert [opinion.mean_return for opinion in found.second_opinions] == pytest.approx([0.9] * 3, abs=0.01)


def test_doubly_robust_corrects_a_wrong_model(coin):
    wrong = np.array([-3.0, 7.0])
    values = Values(np.full(200, wrong @ [0.9, 0.1]), wrong[coin.data.actions], converged=True)
    assert importance.doubly_robust(coin, np.tile([0.9, 0.1], (200, 1)), values).mean_return == pytest.approx(
        0.9
    )


def test_weights_multiply_along_an_episode():
    episodes = Episodes(alternating_logs(episodes=80, steps=3))
    best = np.eye(2)[np.tile([1, 0], 80)]
    opinion = importance.weighted_sampling(episodes, best)
    assert opinion.mean_return == pytest.approx(4)
    assert opinion.effective_sample_size == pytest.approx((episodes.returns == 4).sum())
    assert opinion.standard_error is None
    assert "too few" in opinion.words


def test_weights_that_are_all_zero_give_no_estimate(coin):
    opinion = importance.weighted_sampling(coin, 1 - coin.actions)
    assert (opinion.mean_return, opinion.effective_sample_size) == (None, 0)


def test_an_untrained_estimate_does_not_flatter_costs():
    arrays = run_plant(regulate(0), 50, seed=0, noise=1) | {"rewards": np.full(1000, -1.0)}
    del arrays["next_observations"]
    logs = offrl.load(arrays | {"timeouts": np.arange(1000) % 100 == 99})
    episodes, still = Episodes(logs), np.zeros((len(logs), 1))
    values = fit_values(episodes, still, still, np.random.default_rng(0), gamma=0.9, updates=1)
    assert values.states[episodes.starts] == pytest.approx(-10, abs=0.01)
    assert values.opinion(episodes).words == "It has not converged."


def test_a_cost_that_no_action_changes_shows_no_gain():
    arrays = run_plant(regulate(0), 10, seed=0, noise=1) | {"rewards": np.full(200, -1.0)}
    found = offrl.assess(regulate(1), arrays)
    assert (found.verdict, found.gain) == ("inconclusive", pytest.approx(0, abs=1e-6))
