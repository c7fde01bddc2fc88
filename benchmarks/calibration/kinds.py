"""The kinds of log, and the seeds that tune the thresholds or judge them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tasks import CartPole, Dosing, Offers, Pendulum, Reactor, Stockroom, Tank, Task, Well, WideTank


class Kind(NamedTuple):
    task: Callable[[int], Task]
    trained: bool = False  # Learnt policies are judged too.
    tuned_on: bool = True


ONE_STEP = {"steps": 1, "episodes": 5000}

KINDS = {
    "Process, 10% noise": Kind(Tank, trained=True),
    "Process, 3% noise": Kind(partial(Tank, noise=0.03)),
    "Process, delay": Kind(lambda seed: Tank(seed, noise=0.06, delay=2 + seed % 5)),
    "Process, drift": Kind(partial(Tank, noise=0.06, drift=0.6)),
    "Process, sensor noise": Kind(partial(Tank, noise=0.06, sensor_noise=0.15)),
    "Process, all three, with history": Kind(
        partial(Tank, delay=2, drift=0.3, sensor_noise=0.15, history=4), tuned_on=False
    ),
    "Process, unequal episodes": Kind(partial(Tank, shortest=0.25), tuned_on=False),
    "Process, drift, PI controller": Kind(partial(Tank, noise=0.06, drift=0.6, integral=0.3)),
    "Process, trips": Kind(partial(Tank, trips_at=1.5)),
    "Process, hidden input": Kind(partial(Tank, noise=0.06, hidden=0.7)),
    "Process, actions do nothing": Kind(partial(Tank, inert=True), trained=True),
    "Process, 15 episodes": Kind(partial(Tank, episodes=15)),
    "Process, no noise, linear controller": Kind(partial(Tank, noise=0)),
    "Process, no noise, curved controller": Kind(partial(Tank, noise=0, curved=True)),
    "Process, 32 sensors": Kind(WideTank),
    "Reactor": Kind(Reactor, tuned_on=False),
    "Reactor, ends at a goal": Kind(partial(Reactor, goal=3.0, steps=120), tuned_on=False),
    "One long series": Kind(partial(Well, series=True, steps=50, episodes=150)),
    "Pendulum, noisy controller": Kind(partial(Pendulum, steps=200)),
    "Pendulum, random actions": Kind(partial(Pendulum, steps=200, epsilon=1.0), trained=True),
    "CartPole": Kind(partial(CartPole, steps=200, epsilon=0.3, episodes=150)),
    "Stockroom, with masks": Kind(partial(Stockroom, steps=50, epsilon=0.3)),
    "One step, propensities": Kind(partial(Offers, **ONE_STEP, epsilon=0.4, propensities=True)),
    "One step, propensities, hidden input": Kind(
        partial(Offers, **ONE_STEP, epsilon=0.2, hidden=2.0, propensities=True)
    ),
    "One step, hidden input": Kind(partial(Offers, **ONE_STEP, epsilon=0.2, hidden=2.0)),
    "One step, continuous": Kind(partial(Dosing, **ONE_STEP), tuned_on=False),
}

HOPPER = "Hopper"

CLEAN = ("Process, 10% noise", "Process, 3% noise")
SCANT = (
    "Process, 15 episodes",
    "Process, no noise, linear controller",
    "Process, no noise, curved controller",
)
"""Fewer than 100 episodes, or less than 3% of action noise."""
WITHHELD = ("Process, hidden input", "One step, hidden input", "One step, continuous", HOPPER)
"""A check is meant to rule out `better` on these, whatever the policy."""
