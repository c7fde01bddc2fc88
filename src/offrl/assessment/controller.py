"""The logged controller: how it would have acted in other states, and how far its actions vary."""

from __future__ import annotations

from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from offrl.assessment.clone import Clone
from offrl.assessment.episodes import Episodes, Window
from offrl.assessment.laws import ORDER, Laws, find_laws
from offrl.assessment.memory import Memory
from offrl.assessment.replay import draw
from offrl.assessment.structure import Structure
from offrl.models.arrays import joined
from offrl.models.regression import least_squares, unexplained

LEAST_VARIATION, LEAST_LAWFUL_VARIATION = 0.005, 0.0005  # Of an action's logged range.
LEAST_SURPRISE = 0.02  # The share of logged choices that the clone gets wrong.
ABOVE_CHANCE = 0.1  # By which it must get them right, for there to be a usual choice.
FRESH, PERSISTENT, STUCK = 0.1, 0.3, 0.9  # Correlations of its consecutive errors.
INTEGRATES = 0.95  # The share of its error that running sums leave, where the controller has integral action.
OF_A_SWITCH = 0.5  # A clone that is a little late for each switch reaches less than this.
SPELL = 3  # Steps to either side.
BEHIND_A_BRAKE = 3  # A rate limit ties neighbouring errors together, so those this far apart are compared.
SHORTEST_INTEGRAL, ROWS_PER_SLOPE, ROWS = 30, 10, 40_000


class _Integral(NamedTuple):
    """A linear law that corrects the clone. The integrator starts each episode from a level of its own,
    and takes another after each spell at a limit, where it is reset or winds up.
    """

    slopes: np.ndarray
    levels: np.ndarray  # [rows, codes]
    errors: np.ndarray
    free: np.ndarray  # The rows that it was fitted on.


class Controller:
    def __init__(self, episodes: Episodes, structure: Structure | None, rng: np.random.Generator) -> None:
        self.episodes, self.clone = episodes, Clone(episodes, rng)
        structure = structure or Structure.of_the_present(episodes)
        self.structure = structure._replace(memory=Memory(episodes, structure.memory.depths))
        self.amounts, self.brakes = ~episodes.chosen, self.clone.brakes
        self._recent, self.laws = Memory.of(episodes, ORDER - 1, actions=False), list[Laws]()
        self.moments = max(self.clone.memory.lags, ORDER) + 1
        if not episodes.discrete:
            self._study_amounts(rng)

    def _study_amounts(self, rng: np.random.Generator) -> None:
        """Finds any laws, and each action's deviation that the process's other inputs do not explain."""
        episodes = self.episodes
        moves, errors = self._moves(episodes.actions, self.clone.errors)
        sizes = np.minimum(self._departures.std(axis=0), _lesser(moves, errors).std(axis=0))
        noisy = ((sizes >= 2 * LEAST_VARIATION) & ~self.persists(FRESH))[self.amounts].all()
        if episodes.horizon > 2 * ORDER and not noisy:
            each_action = enumerate(zip(moves.T[self.amounts], self.brakes.held_back.T, strict=False))
            found = list(takewhile(bool, (find_laws(episodes, i, *each, rng) for i, each in each_action)))
            self.laws = list(filter(None, found)) if len(found) == self.amounts.sum() else []
        if self.laws and not self.structure.curved:  # Then a limit or a bend in the controller excites it.
            errors = moves
        elif self.structure.set_points and not noisy:
            (errors,) = self._moves(Clone(episodes, rng, without=episodes.ties.columns).errors)
        self.variation = _lesser(moves, errors)[self._settled].std(axis=0) / 2  # Over its range.

    @cached_property
    def _settled(self) -> np.ndarray:
        """The rows that have enough of a past."""
        lags = max(ORDER, self.structure.lags)
        return self.episodes.step >= min(lags, np.median(self.episodes.lengths) // 2)

    def _moves(self, *values: np.ndarray) -> np.ndarray:
        """What a linear law of the process's other inputs leaves of each [rows, actions] array."""
        rows, moves = np.flatnonzero(self._settled), np.zeros((len(values), *values[0].shape))
        inputs = self.structure.memory.at_least(ORDER).logged_cause(rows)
        sample = slice(None, None, 1 + len(rows) // ROWS)
        for action, own in enumerate(np.stack(values, axis=-1)[rows].swapaxes(0, 1)):
            others = np.delete(inputs, action - moves.shape[2], axis=1)
            slopes, level = least_squares(others[sample], own[sample])
            enough = len(rows) >= ROWS_PER_SLOPE * others.shape[1]
            moves[:, rows, action] = (own - (others @ slopes + level if enough else own.mean(axis=0))).T
        return moves

    @property
    def unidentified(self) -> np.ndarray:
        """For each code, whether the logs are silent on what other values would do."""
        if self.laws:
            # One law shows that even a small variation is real. A small difference between laws gives models
            # that agree with each other and are wrong.
            several = [each.are_several for each in self.laws] + [True] * int((~self.amounts).sum())
            return self.variation < np.where(several, LEAST_VARIATION, LEAST_LAWFUL_VARIATION)
        return (self.variation < LEAST_VARIATION) | (self.persistence > STUCK)

    @property
    def faults(self) -> float:
        """How many of its actions were not varied. One that may follow something unlogged counts for more."""
        suspect = (
            [each.by_hand > 0 or each.forced > 0 for each in self.laws] if self.laws else self.persists(FRESH)
        )
        return float(self.unidentified.sum() + 1.5 * np.sum(suspect))

    @property
    def surprises(self) -> float:
        """The share of choices that depart from the usual one."""
        return float((self.clone.expected.argmax(axis=1) != self.episodes.data.actions).mean())

    @property
    def is_varied(self) -> bool:
        """Whether the logs show what any other action would do."""
        if self.episodes.discrete:
            return self.surprises >= LEAST_SURPRISE and bool(self.persistence.min() <= STUCK)
        return not self.unidentified.all()

    @property
    def is_noisy(self) -> bool:
        """Whether the logs are those of one controller, with noise added."""
        at_random = (
            self.episodes.discrete and 1 - self.surprises < ABOVE_CHANCE + 1 / self.episodes.actions.shape[1]
        )
        return self.is_varied and not (self.laws or at_random or self.persists(FRESH).any())

    def persists(self, threshold: float) -> np.ndarray:
        least = max(threshold, 4 / np.sqrt(len(self.episodes.data)))
        return self.persistence > np.where(self.clone.switches, max(least, OF_A_SWITCH), least)

    @cached_property
    def _departures(self) -> np.ndarray:
        """The clone's errors. Integral action hides nothing, so what running sums explain is taken out."""
        if self._integral:
            return np.where(self.amounts, self._integral.errors, self.clone.errors)
        episodes, errors = self.episodes, self.clone.errors
        inputs = episodes.at_rows(lambda window, _: self._sums(window), 1)
        if self.clone.free.sum() < ROWS_PER_SLOPE * inputs.shape[1]:
            return errors - errors.mean(axis=0)
        departures, free = np.zeros(errors.shape), self.clone.free
        departures[free] = _lesser(
            *(unexplained(inputs[free], each[free]) for each in (errors, episodes.actions))
        )
        return np.where(self.amounts | episodes.discrete, departures, errors)

    @cached_property
    def persistence(self) -> np.ndarray:
        """For each action, the correlation of consecutive departures. Deliberate noise has none."""
        episodes, errors = self.episodes, self._departures
        braked = self.brakes.held_back.any(axis=0)
        lag = max(BEHIND_A_BRAKE, int(self.brakes.rest[braked].max())) if braked.any() else 1
        linked = episodes.step[lag:] >= lag if episodes.horizon > 1 else slice(None)
        before, after = errors[:-lag][linked], errors[lag:][linked]
        both = (before != 0) & (after != 0) | ~braked
        before, after = before * both, after * both
        sizes = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
        return np.where(errors.std(axis=0) > 1e-3, (before * after).sum(axis=0) / (sizes + 1e-30), 0)

    def _sums(self, window: Window) -> np.ndarray:
        """The features, and then their running sums and the time."""
        columns, steps = self.episodes.columns, window.step[..., None] + 1
        sums = (window.total - steps * columns.mean) * columns.inverse_deviation
        return joined(columns.features(window.frame), joined(sums, steps) / self.episodes.horizon)

    def _integral_inputs(self, window: Window, expected: np.ndarray) -> np.ndarray:
        return joined(expected, self._recent.past(window), self._sums(window))

    @cached_property
    def _integral(self) -> _Integral | None:
        episodes, expected = self.episodes, self.clone.expected
        if not self.amounts.any() or np.median(episodes.lengths) < SHORTEST_INTEGRAL:
            return None
        inputs = episodes.at_rows(lambda window, rows: self._integral_inputs(window, expected[rows]), ORDER)
        at_bound = np.any(episodes.at_limit[:, self.amounts], axis=1)
        ramping = self.brakes.held_back[:, np.isfinite(self.brakes.reach)].any(axis=1)
        spell = (_around(at_bound) > 1) | (_around(ramping) > SPELL)
        free = ~spell & ~at_bound & self.clone.free
        begins = (episodes.step == 0) | (~spell & np.roll(spell, 1))
        if free.sum() < ROWS_PER_SLOPE * (inputs.shape[1] + begins.sum()):
            return None

        def levels(values: np.ndarray) -> np.ndarray:
            totals = (np.add.reduceat(each * free[:, None], np.flatnonzero(begins)) for each in (values, 1.0))
            return (next(totals) / next(totals).clip(1))[begins.cumsum() - 1]

        x, y = ((each - levels(each))[free] for each in (inputs, episodes.actions))
        slopes, _ = least_squares(x, y)
        without_sums = unexplained(x[:, : -episodes.frames.shape[1] - 1], y)
        if not ((y - x @ slopes).var(axis=0) < INTEGRATES * without_sums.var(axis=0))[self.amounts].any():
            return None
        errors = episodes.actions - inputs @ slopes
        return _Integral(slopes, levels(errors), (errors - levels(errors)) * free[:, None], free)

    def steady(self, window: Window, rows: np.ndarray) -> np.ndarray:
        """Its coded actions without any noise, in the episodes of these logged rows."""
        if self.episodes.discrete:
            return self.episodes.code(self.clone.predict(window).argmax(axis=-1))
        return self._carried_out(self.meant(window, rows), window)

    def as_logged(self, window: Window, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Its coded actions with noise like that of the logs."""
        if self.episodes.discrete:
            return draw(self.clone.predict(window), rng)
        noise = self._noise[rng.integers(len(self._noise), size=rows.shape)] * (not self.laws)
        wanted = self.meant(window, rows) + noise
        for owner in set(self.episodes.owners[~self.amounts]):
            own = self.episodes.owners == owner
            chances = (wanted[..., own] + 1) / 2
            wanted[..., own] = (
                2 * draw(joined((1 - chances.sum(-1, keepdims=True)).clip(0), chances), rng)[..., 1:] - 1
            )
        return self._carried_out(wanted, window)

    @cached_property
    def _noise(self) -> np.ndarray:
        source = self._integral or self.clone
        return source.errors[source.free] * self.amounts

    def _carried_out(self, wanted: np.ndarray, window: Window) -> np.ndarray:
        """Inside the logged range, behind its brakes, and with each choice made."""
        if not self.amounts.all():
            wanted = np.where(self.amounts, wanted, self.episodes.code(self.episodes.decode(wanted)))
        return self.brakes(wanted.clip(-1, 1), window)

    def meant(self, window: Window, rows: np.ndarray) -> np.ndarray:
        rows, amounts = self.episodes.own(rows), self.amounts
        if self.laws and amounts.all():
            return self._by_laws(window, rows)
        expected = self.clone.predict(window)
        if self.laws:
            return joined(self._by_laws(window, rows), expected[..., ~amounts])
        if not self._integral:
            return expected
        slopes, levels, *_ = self._integral
        corrected = self._integral_inputs(window, expected) @ slopes + levels[rows]
        return np.where(amounts, corrected, expected)

    def _by_laws(self, window: Window, rows: np.ndarray) -> np.ndarray:
        responses = np.stack([each.response(window, rows) for each in self.laws], -1)
        return self.episodes.actions[rows][..., self.amounts] + responses


def _lesser(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two sets of errors, for each action the one that deviates less."""
    return np.where(first.std(axis=0) < second.std(axis=0), first, second)


def _around(marks: np.ndarray) -> np.ndarray:
    """How many are marked, at and near each row."""
    return np.convolve(marks, np.ones(2 * SPELL + 1))[SPELL:-SPELL]
