"""The experiment that would settle an inconclusive verdict: noise on the present controller."""

from __future__ import annotations

import math
from functools import cached_property
from statistics import NormalDist

import numpy as np

from offrl.assessment.episodes import Episodes, Window
from offrl.assessment.findings import MARGIN
from offrl.assessment.models import Fit, Models
from offrl.assessment.replay import Rollouts, draw, replay
from offrl.assessment.results import Experiment
from offrl.assessment.wording import episode_word, has_costs, number, percent
from offrl.data.wording import count
from offrl.policy.rules import Limiter
from offrl.spec import Continuous, Discrete, labels_of, values_of

NOISE, MOST_NOISE = 0.05, 0.15  # Of an action's range.
RAISED = 1.5  # Times the noise that the logs have already.
OF_A_MOVE = 0.4  # Of `max_move`. Two draws in a row then differ by more on one step in thirteen.
OTHER_CHOICE = 0.1  # The chance of another choice, over the steps for which that must then stay.
STEPS, FEWEST_EPISODES, MOST_STEPS = 12_000, 30, 60_000  # The first is at the usual noise.
AFFORDABLE = 0.25  # Of the logged return's size, or of its deviation if that is more.
SHRINKINGS = (1, 0.7, 0.5)


def next_experiment(models: Models, more_episodes: float) -> Experiment:
    """Its noise is fresh at each step, which is how a verdict tells it from an unlogged cause."""
    episodes, trial = models.episodes, _Trial(models)
    for scale in SHRINKINGS[-1:] if trial.misses_controller else SHRINKINGS:
        cost, breaches = trial.run(scale)
        if not breaches and (cost or 0) <= AFFORDABLE * max(abs(episodes.returns.mean()), episodes.deviation):
            break
    sizes, chances = scale * trial.sizes, scale * trial.chances
    faintest = min((sizes / trial.ranges)[sizes > 0], default=scale * NOISE)
    steps = min(MOST_STEPS, max(STEPS * max(1, NOISE / faintest), more_episodes * episodes.lengths.mean()))
    needed = max(FEWEST_EPISODES, math.ceil(steps / episodes.lengths.mean() / 10) * 10)
    noise = {
        name: float(f"{size or (gap / 2 / NormalDist().inv_cdf(1 - chance) if chance else 0):.2g}")
        for name, size, chance, gap in zip(
            episodes.spec.action_names, sizes, chances, trial.gaps, strict=True
        )
    }
    words = _words(episodes, noise, chances, needed) + trial.price(cost, needed)
    words += " Even at this size, breaches of --keep may rise while it runs." * breaches
    return Experiment(noise, 1, needed, cost, words)


class _Trial:
    """Each array has an entry for each action: amounts have `sizes`, and choices `chances`."""

    def __init__(self, models: Models) -> None:
        episodes, fit = models.episodes, models.fit
        self.episodes, self.fit, self.seed = episodes, fit, models.seed
        self.misses_controller = fit is not None and _falls_short(fit, episodes)
        space, rules = episodes.spec.action, episodes.spec.rules
        choices = {0: space} if isinstance(space, Discrete) else space.choices
        self.ranges = np.subtract(space.high, space.low) if isinstance(space, Continuous) else np.ones(1)
        self.gaps, self.chances, shares = np.zeros((3, len(self.ranges)))
        for column, choice in choices.items():
            self.gaps[column] = np.diff(np.sort(choice.values)).min(initial=np.ptp(choice.values))
            self.chances[column] = (
                (choice.size > 1) * OTHER_CHOICE / (rules.min_dwell[column] if rules.min_dwell else 1)
            )
        if fit and not episodes.discrete and not fit.controller.laws:
            shares[episodes.owners] = 2 * fit.controller.variation * episodes.units
        self.ranges = np.where(self.ranges > 0, self.ranges, np.abs(episodes.applied).max(axis=0).clip(1))
        most = np.array([each or np.inf for each in rules.max_move or [None]])
        wanted = (RAISED * shares).clip(NOISE * self.ranges, MOST_NOISE * self.ranges)
        self.sizes = (
            np.minimum(wanted, OF_A_MOVE * most)
            * (self.chances == 0)
            * [not each for each in labels_of(space)]
        )

    def run(self, scale: float) -> tuple[float | None, bool]:
        """What it costs in an episode, and whether breaches rise."""
        if self.fit is None:
            return None, False
        noisy, steady = self._replay(scale), self._steady
        logged = self.episodes.breaches.sum(axis=0) / len(self.episodes.data)
        rates = [each.breaches.sum(axis=(0, 1)) / each.steps.sum() for each in (noisy, steady)]
        rises = rates[0] > 1.25 * np.maximum(rates[1], logged) + 1e-4
        cost = max(0.0, float((steady.returns - noisy.returns).mean()))
        return None if self.misses_controller else cost, bool(rises.any())

    @cached_property
    def _steady(self) -> Rollouts:
        return self._replay(0)

    def _replay(self, scale: float) -> Rollouts:
        assert self.fit is not None
        episodes, controller, rng = self.episodes, self.fit.controller, np.random.default_rng([self.seed, 4])
        space, rules = episodes.spec.action, episodes.spec.rules
        limiter = Limiter(episodes.spec) if rules.on_actions else None

        def act(window: Window, rows: np.ndarray) -> np.ndarray:
            other = rng.random((*rows.shape, len(self.ranges))) < scale * self.chances
            if isinstance(space, Discrete):
                allowed = (
                    window.frame[..., -space.size :] if space.masked else np.ones((*rows.shape, space.size))
                )
                return np.where(other, draw(allowed, rng), controller.steady(window, rows))
            actions = episodes.decode(controller.meant(window, rows))
            actions = (actions + scale * self.sizes * rng.normal(size=actions.shape)).clip(
                space.low, space.high
            )
            for column, choice in space.choices.items():
                values, now = values_of(choice.labels), actions[..., column, None]
                drawn = (rng.random((*rows.shape, choice.size)) * ~np.isclose(now, values)).argmax(axis=-1)
                usual = np.abs(now - values).argmin(axis=-1)
                actions[..., column] = values[np.where(other[..., column], drawn, usual)]
            flat = actions.reshape(-1, space.size).astype(np.float32)
            flat = limiter(flat, episodes.actuators(window)) if limiter else flat
            return controller.brakes(episodes.code(flat.reshape(actions.shape)), window)

        return replay(self.fit.simulator, self.fit.controlled, act, rng, moments=controller.moments)

    def price(self, cost: float | None, needed: int) -> str:
        if self.fit is None:
            return " These logs are too few to say what that would cost, so watch the first episodes."
        if cost is None:
            return (
                " The models cannot say what that would cost, since even with no noise that controller does "
                "worse in them than in the logs. So the noise is kept small: watch the first episodes."
            )
        data, logged = self.episodes.data, abs(float(self.episodes.returns.mean()))
        change = "raise the cost" if has_costs(data) else "lower the reward"
        words = (
            f" That is likely to {change} by {number(cost)} in each {episode_word(data)} "
            f"({percent(cost / max(logged, 1e-30))}), or {number(cost * needed)} in all."
        )
        if not self.fit.controller.is_varied or (
            not self.episodes.discrete and self.fit.controller.unidentified.any()
        ):
            words += " The logs hardly show what such changes do, so that is rough: watch the first episodes."
        return words


def _falls_short(fit: Fit, episodes: Episodes) -> bool:
    """Whether the model of the controller does worse than the logs. Noise would then have little to spoil."""
    shortfall = episodes.returns[fit.controlled].mean() - fit.steady.returns.mean()
    return bool(shortfall > MARGIN * episodes.deviation)


def _words(episodes: Episodes, noise: dict[str, float], chances: np.ndarray, needed: int) -> str:
    varied = [
        (name, size, chance) for (name, size), chance in zip(noise.items(), chances, strict=True) if size
    ]
    amounts = ", ".join(f"{size:g} to '{name}'" for name, size, chance in varied if not chance)
    changes = [f"add random noise with a deviation of {amounts}"] if amounts else []
    changes += [
        f"give '{name}' another value at random on about 1 step in {1 / chance:.0f}"
        for name, _, chance in varied
        if chance
    ]
    changes = changes or ["try other values of its actions, which the logs never do"]
    rules = " Keep the rules in front of the result." * episodes.spec.rules.on_actions
    return (
        f"Run the present controller for {count(needed, episode_word(episodes.data))}, and "
        f"{', and '.join(changes)}. Draw afresh at each step, and do not let the controller build on "
        f"the noise.{rules}"
    )
