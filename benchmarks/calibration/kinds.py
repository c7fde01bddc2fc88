"""The kinds of log, and the seeds that tune the thresholds or judge them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from loops import Plant
from tasks import (
    CartPole,
    Dosing,
    LaggedTank,
    Offers,
    Pendulum,
    Pricing,
    Reactor,
    Rotors,
    Stockroom,
    Tank,
    Task,
    Well,
    WideTank,
)


class Kind(NamedTuple):
    task: Callable[[int], Task]
    trained: bool = False  # Learnt policies are judged too.
    tuned_on: bool = True
    exploited: bool = False  # So is one that exploits a model of the very logs.


ONE_STEP = {"steps": 1, "episodes": 5000}

KINDS = {
    "Process, 10% noise": Kind(Tank, trained=True),
    "Process, 3% noise": Kind(partial(Tank, noise=0.03), exploited=True),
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
    "Process, actions do nothing": Kind(partial(Tank, inert=True), trained=True, exploited=True),
    "Process, 15 episodes": Kind(partial(Tank, episodes=15), exploited=True),
    "Process, no noise, linear controller": Kind(partial(Tank, noise=0)),
    "Process, no noise, curved controller": Kind(partial(Tank, noise=0, curved=True)),
    "Process, 32 sensors": Kind(WideTank),
    "Reactor": Kind(Reactor, tuned_on=False, exploited=True),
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

STEADY = {"changes": 0.0, "load": 6.0}
PD = {"integral": False, "detuned": 1.0}
HARDER_KINDS = {
    "PID, 3% noise": Kind(partial(Plant, noise=0.03)),
    "PID, set-point changes": Kind(Plant, exploited=True),
    "PID, spells in manual": Kind(partial(Plant, **STEADY, manual=0.01)),
    "PID, three tunings": Kind(partial(Plant, **STEADY, tunings=3, detuned=0.3)),
    "PID, often at a limit": Kind(partial(Plant, **STEADY, set_points=(48, 52), reach=9)),
    "PID, nothing excites it": Kind(partial(Plant, **STEADY)),
    "PID, hidden feedforward": Kind(partial(Plant, **STEADY, wise=True)),
    "PID, operator sees the load": Kind(partial(Plant, **STEADY, manual=0.02, wise=True)),
    "PID, moves cost": Kind(partial(Plant, wear=1.0), exploited=True),
    "PD, fed forward": Kind(partial(Plant, **PD), exploited=True),
    "PD, fed forward, never disturbed": Kind(partial(Plant, **PD, load=0, sensor_noise=0), exploited=True),
    "PD, fed forward, effort costs": Kind(partial(Plant, **PD, effort=0.1), exploited=True),
    "P alone, effort costs": Kind(
        partial(Plant, integral=False, detuned=2, damping=0, feedforward=0, effort=0.3), exploited=True
    ),
    "Dead time of 20 to 30 steps": Kind(
        lambda seed: Tank(seed, delay=20 + seed % 11, steps=200, episodes=60)
    ),
    "Effects that take 100 steps": Kind(
        partial(Tank, pace=0.12, delay=4, sensor_noise=0.03, steps=400, episodes=40)
    ),
    "56 columns, 24 of them lagged": Kind(partial(LaggedTank, delay=3)),
    "8 long episodes": Kind(partial(Tank, noise=0.06, delay=2, steps=600, episodes=8)),
    "Noisy and far from linear": Kind(partial(Rotors, noise=0.15, episodes=150)),
    "One step, a price": Kind(partial(Pricing, **ONE_STEP)),
    "One step, a dose, hidden input": Kind(partial(Dosing, **ONE_STEP, noise=0.04, hidden=1.5)),
    "One step, a price, hidden input": Kind(partial(Pricing, **ONE_STEP, noise=0.04, hidden=1.5)),
}

CLEAN = ("Process, 10% noise", "Process, 3% noise")
UNIDENTIFIED = (
    "Process, hidden input",
    "Process, no noise, linear controller",
    "Process, no noise, curved controller",
    "PID, nothing excites it",
    "PID, hidden feedforward",
    "PID, operator sees the load",
    "One step, hidden input",
    "One step, a dose, hidden input",
    "One step, a price, hidden input",
)
"""Nothing excites these, or something unlogged steers them. No gain need be found, or made up."""
