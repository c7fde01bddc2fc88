"""Runs an agent's real `update` on networks that are look-up tables.

Each state of a batch, and each next state, is a one-hot vector, so a single linear layer gives any chosen
outputs. Adam's first moment after one step then shows the gradient for each of those outputs.
"""

from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from offrl.batch import Batch, Clock
from offrl.nn import MLP, Critics, Learner, QFunctions
from offrl.spec import Continuous, Part, Spec


def spec_of(features, actions):
    return Spec((Part((), (features,)),), Continuous((-1.0,) * actions, (1.0,) * actions))


def table(now=None, later=None, slope=()):
    """A network that gives `now[i]` in state i and `later[i]` in next state i, plus `slope . action`."""
    given = np.float32(later if now is None else now)
    halves = [np.zeros_like(given) if half is None else np.float32(half) for half in (now, later)]
    rows = np.concatenate(halves).reshape(2 * len(given), -1)
    weight = np.concatenate([rows, np.reshape(slope, (-1, rows.shape[1]))])
    return MLP(None, weight.shape, lambda *_: (weight, np.zeros(weight.shape[1])))


def linear_critics(*members):
    """Q_k(s_i, a) = intercept_k[i] + slope_k . a, from (intercept, slope). Next state i is like state i."""
    return QFunctions(tuple(table(intercept, intercept, slope) for intercept, slope in members))


def flat_critics(*values, actions=1):
    """Critics that ignore the action."""
    return linear_critics(*((each, np.zeros(actions)) for each in values))


def critics_of(live=None, target=None):
    """The side that is not given is zero everywhere, so an agent that reads the wrong one is found out."""
    zero = jax.tree.map(np.zeros_like, live or target)
    return Critics(Learner.of(live or zero), target or zero)


def batch_of(action, *, reward=0, discount=0.5, continues=1, next_action=0, has_next_action=1):
    action = np.asarray(action)
    states = np.eye(2 * len(action), dtype=np.float32)

    def column(values):
        return np.full(len(action), values, np.float32)

    return Batch(
        observation=states[: len(action)],
        action=action if action.ndim == 1 else np.float32(action),
        reward=column(reward),
        next_observation=states[len(action) :],
        discount=column(discount),
        continues=column(continues),
        next_action=np.full(action.shape, next_action, np.float32),
        has_next_action=column(has_next_action),
    )


def frozen(agent, **changes):
    """An agent whose learning rates are zero, so that the later losses of an update see the same tables."""
    return agent(**{name: 0.0 for name in agent.declared if name.endswith("_lr")} | changes)


def state_of(agent, batch, **parts):
    """The agent's starting state for this batch, with some parts replaced."""
    spec = spec_of(batch.observation.shape[1], batch.action.shape[-1])
    return agent.replace(hidden=()).init(np.random.default_rng(0), spec)._replace(**parts)


@partial(jax.jit, static_argnames=("actor_turn", "online"))
def update(agent, state, batch, *, noise=None, seed=0, progress=0.0, actor_turn=True, online=False):
    """One update. `noise`, if given, is repeated to fit whatever the agent draws from a standard normal."""
    normal = jax.random.normal if noise is None else lambda key, shape: jnp.resize(noise, shape)
    with mock.patch("jax.random.normal", normal), jax.default_matmul_precision("highest"):
        return agent.update(state, batch, jax.random.key(seed), Clock(progress, actor_turn, online))


def gradient(learner):
    """Of the only step that a learner has taken, in the shape of its network."""
    assert learner.count == 1
    return jax.tree.map(lambda moment: np.asarray(moment) / 0.1, learner.first_moment)


def output_gradient(learner, size):
    """The loss's gradient for the outputs of an actor's or V's table, before any tanh: [size, outputs]."""
    return gradient(learner).body.layers[0].weight[:size]


def q_gradients(critics, size):
    """The loss's gradient for each critic's value of each sample: [critics, size]."""
    return np.stack([each.layers[0].weight[:size, 0] for each in gradient(critics.learner).members])


def regression_targets(critics, size):
    """The y that live critics of zero were just fitted to. The gradient of E[(Q - y)^2] was -2 y / B."""
    return -q_gradients(critics, size)[0] * size / 2


def same(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))
