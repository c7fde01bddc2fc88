"""Transitions from a vector environment, whatever its way of resetting."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers import TransformObservation

from offrl.envs import EnvError, blamed_on_environment
from offrl.envs.make import autoreset_mode
from offrl.envs.spaces import as_rows, columns_of, fit_to_space, mask_for
from offrl.policy.actions import codec_for
from offrl.policy.rules import Actuators, Limiter
from offrl.spec import MASK, Observations, Spec, leaves
from offrl.storage import Arrays

logger = logging.getLogger(__name__)


class Step(NamedTuple):
    """A row for each environment."""

    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Observations  # At an episode's end, its true final observation.
    terminals: np.ndarray
    ends: np.ndarray
    real: np.ndarray  # False where the environment only reset, and ignored the action.

    def joined(self, later: Sequence[Step]) -> Step:
        """The rows of this step, and then those of the later ones."""

        def join(columns: tuple[Any, ...]) -> Any:
            if isinstance(columns[0], dict):
                return {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}
            return np.concatenate(columns)

        return Step(*map(join, zip(self, *later, strict=True))) if later else self


class Collector:
    """Seeds each episode and remembers its actions, so that a resumed run can return to where it was."""

    def __init__(self, env: VectorEnv, spec: Spec, seed: int) -> None:
        self.env, self.spec, self.seed, self.mode = env, spec, seed, autoreset_mode(env)
        self.resets_singly = _obeys_reset_mask(env, self.mode)
        # Gymnasium keeps a final observation without copying it, and the reset may then overwrite it.
        self._final_may_be_reset = self.mode == AutoresetMode.SAME_STEP and isinstance(
            env.unwrapped, AsyncVectorEnv
        )
        if self.mode == AutoresetMode.SAME_STEP and isinstance(inner := env.unwrapped, SyncVectorEnv):
            inner.envs = [TransformObservation(each, deepcopy, None) for each in inner.envs]
        self.started = 0  # Episodes, in all.
        self.numbers = np.zeros(env.num_envs, np.int64)  # Which episode each environment is in.
        self.actions: list[list[np.ndarray]] = [[] for _ in range(env.num_envs)]
        self.observations: Observations = {}
        self._resetting = np.zeros(env.num_envs, bool)
        self.actuators = Actuators.unset(env.num_envs, columns_of(env.single_action_space))
        self._limiter = Limiter(spec) if spec.rules.on_actions else None  # Exploring breaks no rule either.

    def begin(self, position: Arrays) -> bool:
        """Start new episodes, or return to a saved `position` and say so."""
        with blamed_on_environment():
            if position:
                self.started = int(position["started"])
                if self.resets_singly and self._replay(position):
                    return True
                self.actuators.previous[:] = np.nan
                logger.warning("The environment did not repeat the saved episode, so a new one starts.")
            self.observations = self._begin_episodes(np.ones(self.env.num_envs, bool), {})
        return False

    def step(self, actions: np.ndarray) -> Step:
        """If the environment fails, `position` stays as it was before this step."""
        with blamed_on_environment():
            allowed = self._limiter(actions.astype(np.float32), self.actuators) if self._limiter else actions
            fitted = fit_to_space(allowed, self.env.single_action_space)
            actions = as_rows(fitted).copy()
            observation, rewards, terminals, timeouts, info = self.env.step(fitted)
            terminals = np.array(terminals, bool)
            ends, real = terminals | np.asarray(timeouts, bool), ~self._resetting
            current = self._split(observation, info)
            final = self._final(current, info, ends) if self.mode == AutoresetMode.SAME_STEP else current
            _require_finite("reward", np.asarray(rewards, np.float32))
            if self.resets_singly and ends.any():
                current = self._begin_episodes(ends, current)
        self._note(actions, ends | ~real)
        if self.resets_singly:
            for index in np.flatnonzero(~ends):
                self.actions[index].append(actions[index])
        elif self.mode == AutoresetMode.NEXT_STEP:
            self._resetting = ends
        step = Step(self.observations, actions, np.array(rewards), final, terminals, ends, real)
        self.observations = current
        return step

    def _note(self, actions: np.ndarray, restarted: np.ndarray) -> None:
        self.actuators = self.actuators.then(actions)
        self.actuators.previous[restarted] = np.nan

    def position(self) -> Arrays:
        space = self.env.single_action_space
        return {
            "started": np.array(self.started),
            "numbers": self.numbers.copy(),
            **{f"actions/{i}": np.array(taken, space.dtype) for i, taken in enumerate(self.actions)},
            **{f"observation/{name}": part for name, part in self.observations.items()},
        }

    def _begin_episodes(self, mask: np.ndarray, current: Observations) -> Observations:
        numbers = np.where(mask, self.started + np.cumsum(mask) - 1, self.numbers)
        observations = self._reset(mask, numbers, current)
        self.numbers, self.started = numbers, self.started + int(mask.sum())
        self.actions = [[] if reset else taken for reset, taken in zip(mask, self.actions, strict=True)]
        return observations

    def _reset(self, mask: np.ndarray, numbers: np.ndarray, current: Observations) -> Observations:
        seeds = [int(np.random.SeedSequence([self.seed, 1, n]).generate_state(1)[0] >> 1) for n in numbers]
        seed: Any = seeds if self.resets_singly else seeds[0]
        fresh = self._split(*self.env.reset(seed=seed, options=None if mask.all() else {"reset_mask": mask}))
        if MASK in current:  # Only the environments that were reset gave their action masks again.
            fresh[MASK] = np.where(mask[:, None], fresh[MASK], current[MASK])
        return fresh

    def _replay(self, position: Arrays) -> bool:
        """The environments step together, so a shorter episode idles until it can end with the longest."""
        taken = [position[f"actions/{index}"] for index in range(self.env.num_envs)]
        longest, numbers = max(taken, key=len), position["numbers"]
        starts = len(longest) - np.array([len(actions) for actions in taken])
        observations = self._reset(np.ones(len(taken), bool), numbers, {})
        for time in range(len(longest)):
            idle = [longest[time]] * len(taken)
            if MASK in observations:
                idle = codec_for(self.spec.action).decode(observations[MASK].argmax(axis=1))
            chosen = [
                own[time - start] if time >= start else other
                for own, start, other in zip(taken, starts, idle, strict=True)
            ]
            fitted = fit_to_space(np.array(chosen), self.env.single_action_space)
            observation, _, terminals, timeouts, info = self.env.step(fitted)
            mask = np.asarray(terminals | timeouts, bool) | (starts == time + 1)
            self._note(np.array(chosen), mask)
            observations = self._split(observation, info)
            if mask.any():
                observations = self._reset(mask, numbers, observations)
        self.observations, self.numbers = observations, numbers.copy()
        self.actions = [list(actions) for actions in taken]
        return all(
            np.array_equal(part, position[f"observation/{name}"]) for name, part in observations.items()
        )

    def _final(self, current: Observations, info: dict[str, Any], ends: np.ndarray) -> Observations:
        final = {name: part.copy() for name, part in current.items()}
        for index in np.flatnonzero(ends):
            for name, part in self.spec.split(info["final_obs"][index]).items():
                final[name][index] = _require_finite(name, part)
        if self._final_may_be_reset and ends.any():
            self._require_distinct(final, current, info["final_obs"][ends.argmax()])
        if MASK in final and ends.any():
            final[MASK][ends] = self._masks(info["final_info"])[MASK][ends]
        return final

    def _require_distinct(self, final: Observations, reset: Observations, example: Any) -> None:
        can_change = any(isinstance(part, np.ndarray) for _, part in leaves(example))
        if can_change and all(np.array_equal(part, reset[name]) for name, part in final.items()):
            raise EnvError(
                "An episode's final observation is the same as the one after its reset, so the environment "
                "seems to reuse its array. Make it return a copy, or use autoreset_mode='Disabled'."
            )
        self._final_may_be_reset = False

    def _split(self, observation: Any, info: dict[str, Any]) -> Observations:
        """Copies, since an environment may reuse its arrays."""
        parts = self.spec.split(observation)
        return {name: _require_finite(name, part.copy()) for name, part in parts.items()} | self._masks(info)

    def _masks(self, info: dict[str, Any]) -> Observations:
        masks = mask_for(self.spec, self.env.single_action_space, info)
        return {} if masks is None else {MASK: masks}


def _obeys_reset_mask(env: VectorEnv, mode: AutoresetMode) -> bool:
    """The others are left to reset themselves."""
    if isinstance(env, AsyncVectorEnv):  # Without shared memory, its own reset would still be pending.
        return env.shared_memory or mode != AutoresetMode.NEXT_STEP
    return mode == AutoresetMode.DISABLED or isinstance(env, SyncVectorEnv)


def _require_finite(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise EnvError(
            f"The environment returned NaN or infinity in '{name}'. Make it return finite numbers."
        )
    return array
