"""What fine-tuning keeps of a run that took its settings from the logs."""

import pytest

import offrl
from offrl.algorithms.registry import name_of
from offrl.algorithms.succession import successor, tuned_to_go_on
from offrl.nn.arrays import name_arrays
from offrl.training.handover import hand_over
from tests import tasks
from tests.algorithms.tables import same
from tests.assessment.plants import plant_logs

LOGS = plant_logs(200)


def tuned_and_next(agent, asked=None, steps=50, **changes):
    before, made = agent.replace(schedule_steps=20).tuned_to(LOGS)
    temporary = {name for choice in made for name in choice.settings}
    following = successor(asked, name_of(type(agent)), before.settings, temporary, LOGS.spec)
    return before, tuned_to_go_on(following.replace(schedule_steps=steps, **changes), before.settings, LOGS)[
        0
    ]


@pytest.mark.parametrize(
    ("kind", "asked", "kept"),
    [
        (offrl.TD3BC, None, "alpha critic_lr tau hidden"),
        (offrl.IQL, None, "beta value_lr"),
        (offrl.ContinuousCQL, None, "alpha cloning action_samples"),
        (offrl.ContinuousCQL, "calql", "alpha cloning action_samples"),
        (offrl.FQL, offrl.FQL(), "alpha flow_steps hidden"),
        (offrl.EDAC, None, "eta critics cloning"),
        (offrl.MOBILE, None, "batch_size members model_hidden"),
    ],
)
def test_losses_go_on_with_their_weights(kind, asked, kept):
    before, after = tuned_and_next(kind(), asked)
    for name in kept.split():
        assert after.settings[name] == before.settings[name] != type(after)().settings[name]
    assert (after.actor_lr, after.actor_schedule, after.schedule_steps) == (
        1e-4,
        type(after).actor_schedule,
        50,
    )


def test_an_agent_that_takes_over_stays_as_near_the_logs_as_it_would_have_on_them():
    alone = offrl.TD3BC(schedule_steps=20).tuned_to(LOGS)[0]
    before, after = tuned_and_next(offrl.Tilt(hidden=(12,)), "td3bc")
    assert (after.alpha, after.episode_share) == (alone.alpha, alone.episode_share)
    assert after.hidden == before.hidden == (12,)


def test_cloning_fades_as_far_as_new_steps_outnumber_the_logs():
    finals = [tuned_and_next(offrl.TD3BC(), steps=steps)[1].final_cloning for steps in (1, len(LOGS), 10**8)]
    assert finals == [pytest.approx(1, abs=0.02), round(0.02**0.5, 2), 0.02]
    assert tuned_and_next(offrl.TD3BC(final_cloning=0.5))[1].final_cloning == 0.5


def test_what_was_chosen_or_published_stays():
    assert tuned_and_next(offrl.TD3BC(alpha=2.5, actor_lr=1e-3))[1].settings.items() >= {
        ("alpha", 2.5),
        ("actor_lr", 1e-3),
    }
    assert tuned_and_next(offrl.FQL(), from_logs=False)[1].alpha is None
    after = tuned_and_next(offrl.IQL.preset("published"), "td3bc")[1]
    assert (after.alpha, after.actor_lr, after.episode_share) == (2.5, 3e-4, None)


@pytest.mark.parametrize(
    ("first", "name", "logs"),
    [("bc", "iql", tasks.choices), ("cql", "iql", tasks.choices), ("fql", "fql", tasks.logs)],
)
def test_the_policy_is_handed_on_where_the_critics_start_afresh(first, name, logs):
    session = offrl.start(tasks.small(first), logs(), steps=20)
    agent = tasks.small(offrl.DiscreteIQL if name == "iql" else name, critic_hidden=(8,))
    arrays = hand_over(session.checkpoint(), session.policy().network, agent, name, 0)
    was = session.policy().network.layers[0].weight
    assert same(arrays["actor/network/body/layers/0/weight"], was)
    flow = {key: array for key, array in name_arrays(session.state).items() if key.startswith("flow/")}
    assert same({key: arrays[key] for key in flow}, flow)
