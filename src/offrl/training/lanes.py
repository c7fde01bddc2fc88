"""The device's side of online training. Several trials share one program, each in a lane of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import OnlineAgent
from offrl.nn.compiling import compiled
from offrl.replay import Arrivals, Priorities, Replay
from offrl.training.loop import Carry, LoopShape, run_updates
from offrl.training.randomness import Streams


class Situation(NamedTuple):
    """All that an agent's next actions depend on."""

    observation: np.ndarray
    noise: np.ndarray


class Lanes:
    """It keeps the trials' buffers, and updates them in place. Nothing is copied for one trial alone."""

    def __init__(
        self, shape: LoopShape, replays: Sequence[Replay], fixed: Sequence[tuple[OnlineAgent, Streams]]
    ) -> None:
        self._shape, self.count, self._shared = shape, len(replays), len(replays) > 1
        self._changing, self._tree = jax.tree.flatten((None, self._as_one(replays)))
        self._fixed, self._fixed_tree = jax.tree.flatten(self._as_one(fixed))

    def start_from(self, carries: Sequence[Carry]) -> None:
        """They are used up."""
        _, replays = self._parts()
        self._changing, self._tree = jax.tree.flatten((self._as_one(carries), replays))
        self._learn, self._act, self._record = _programs(
            self._shape, self._tree, self._fixed_tree, self._shared
        )

    def carries(self) -> list[Carry]:
        carries, _ = self._parts()
        return [_lane(carries, lane) for lane in range(self.count)] if self._shared else [carries]

    def replay(self, lane: int) -> Replay:
        _, replays = self._parts()
        return _lane(replays, lane) if self._shared else replays

    def learn(
        self, new: Sequence[Arrivals], spans: Sequence[np.ndarray], then: Sequence[Situation | None]
    ) -> Array | None:
        """Store new rows, and make the updates of each span. The actions are those of `act`, if asked for."""
        given = self._from_host(list(zip(new, spans, then, strict=True)))
        self._changing, actions = self._learn(self._changing, self._fixed, *given)
        return actions

    def act(self, situations: Sequence[Situation]) -> Array:
        """[lanes, environments, ...]."""
        return self._act(self._changing, self._fixed, self._from_host(situations))

    def record(self, lane: int, positions: np.ndarray, returns: np.ndarray) -> None:
        """The returns to go of some rows."""
        self._changing = self._record(
            self._changing, (lane, positions) if self._shared else positions, returns
        )

    def close(self) -> None:
        """Free the buffers."""
        self._changing = []

    def _parts(self) -> tuple[Any, Any]:
        return jax.tree.unflatten(self._tree, self._changing)

    def _as_one(self, parts: Sequence[Any]) -> Any:
        return _stacked(*parts) if self._shared else parts[0]

    def _from_host(self, parts: Sequence[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.stack(leaves), *parts) if self._shared else parts[0]


@jax.jit
def _stacked(*trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit
def _lane(tree: Any, lane: Array) -> Any:
    return jax.tree.map(lambda leaf: leaf[lane], tree)


def admit(priorities: Priorities, replay: Replay, new: Arrivals) -> Priorities:
    """New rows get the largest priority so far, and rows that have lost their frames get none."""

    def evict(slot: Array, priorities: Priorities) -> Priorities:
        return priorities.set(replay.position_of(slot)[None], jnp.zeros(1))

    if replay.frames is not None:
        priorities = jax.lax.fori_loop(new.extent[2], new.extent[2] + new.extent[3], evict, priorities)
    positions = jnp.asarray(new.positions)
    return priorities.set(
        positions, jnp.full(len(positions), priorities.largest), positions < len(replay.table)
    )


@cache
def _programs(
    shape: LoopShape, changing_tree: Any, fixed_tree: Any, shared: bool
) -> tuple[Callable[..., Any], ...]:
    """They take and give flat lists, since walking pytrees of modules costs more than a small update."""

    def learn(
        changing: list[Array], fixed: list[Array], new: Arrivals, span: Array, then: Situation | None
    ) -> tuple[list[Array], Array | None]:
        (carry, replay), (agent, streams) = changing_tree.unflatten(changing), fixed_tree.unflatten(fixed)
        replay = replay.store(new)
        if carry.priorities is not None:
            carry = carry._replace(priorities=admit(carry.priorities, replay, new))
        changing = jax.tree.leaves(
            (run_updates(shape, agent, carry, replay, streams, span[0], span[1]), replay)
        )
        return changing, None if then is None else act(changing, fixed, then)

    def act(changing: list[Array], fixed: list[Array], situation: Situation) -> Array:
        (carry, _), (agent, _) = changing_tree.unflatten(changing), fixed_tree.unflatten(fixed)
        actions = agent.explore(carry.state, *situation)
        return actions if shared else actions[None]

    def record(changing: list[Array], positions: Array, returns: Array) -> list[Array]:
        carry, replay = changing_tree.unflatten(changing)
        return jax.tree.leaves((carry, replay.with_returns(positions, returns)))

    in_each_lane: Callable[..., Any] = jax.vmap if shared else lambda function: function
    return (
        compiled(in_each_lane(learn), donate="changing"),
        compiled(in_each_lane(act)),
        compiled(record, donate="changing"),
    )
