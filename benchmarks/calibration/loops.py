"""Control loops under PID, with dead time, set-point changes and no added noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from tasks import State, Task


@dataclass
class Loop(Task):
    """A heater warms a jacket, which warms a vessel. The cost is the squared distance from the set point."""

    noise: float = 0.0
    episodes: int = 60
    steps: int = 200
    load: float = 0.0  # The deviation of an unmeasured heat loss, which drifts.
    integral: bool = True
    damping: float = 2.0  # The derivative time, in steps.
    feedforward: float = 1.0  # Without integral action, the share of a new set point that is fed forward.
    effort: float = 0.0  # A cost on the square of the heater's distance from what holds 50 degrees,
    wear: float = 0.0  # and on that of its move.
    set_points: tuple[float, float] = (35, 65)
    changes: float = 0.015  # The chance of a new set point on each step.

    observed = ("temperature", "set_point")
    bounds: ClassVar = {"heater": (0.0, 100.0)}

    def __post_init__(self) -> None:
        rng = np.random.default_rng(self.seed)
        self.gain, self.lag = rng.uniform(0.8, 1.2), rng.uniform(12, 20)
        self.dead_time = int(rng.integers(2, 6))
        self.proportional = self.lag / (self.gain * 2.5 * (self.dead_time + 2))

    def reset(self, n: int, rng: Generator) -> State:
        level, loss = rng.uniform(*self.set_points, n), self.load * rng.normal(size=n)
        held = (level + loss) / self.gain
        plant = {"temperature": level, "before": level, "jacket": level, "set_point": level, "loss": loss}
        return plant | {"pipe": np.tile(held, (self.dead_time, 1)), "heater": held, "sum": held}

    def step(self, s: State, action: np.ndarray, rng: Generator) -> tuple[np.ndarray, bool]:
        n, pipe = len(action), np.vstack([s["pipe"], action[:, 0]])
        error, move = s["set_point"] - s["temperature"], action[:, 0] - s["heater"]
        s["sum"] = (s["sum"] + self.proportional / self.lag * error).clip(0, 100)
        s["jacket"] = s["jacket"] + (self.gain * pipe[0] - s["loss"] - s["jacket"]) / 3
        s["before"], s["pipe"], s["heater"] = s["temperature"], pipe[1:], action[:, 0]
        s["temperature"] = s["temperature"] + (s["jacket"] - s["temperature"]) / self.lag
        s["loss"] = 0.99 * s["loss"] + self.load * np.sqrt(1 - 0.99**2) * rng.normal(size=n)
        cost = np.square(s["set_point"] - s["temperature"])
        cost += self.effort * np.square(s["heater"] - 50 / self.gain) + self.wear * np.square(move)
        s["set_point"] = np.where(
            rng.random(n) < self.changes, rng.uniform(*self.set_points, n), s["set_point"]
        )
        return -cost, False

    def control(self, settings: np.ndarray, seen: np.ndarray) -> np.ndarray:
        raise NotImplementedError("Its one controller has a memory.")

    def operate(self, s: State, seen: np.ndarray) -> np.ndarray:
        error, rise = s["set_point"] - s["temperature"], s["temperature"] - s["before"]
        return (self.level(s) + self.proportional * (error - self.damping * rise))[:, None]

    def level(self, s: State) -> np.ndarray:
        """The controller's output where there is no error."""
        return s["sum"] if self.integral else (50 + self.feedforward * (s["set_point"] - 50)) / self.gain


@dataclass
class LoopWithOutput(Loop):
    """The logs also show where the heater stood, from which a short history recovers the controller."""

    observed = (*Loop.observed, "heater_was")

    def observe(self, s: State, rng: Generator) -> np.ndarray:
        return np.column_stack([s["temperature"], s["set_point"], s["heater"]])


@dataclass
class Plant(Loop):
    """The loop with a noisy sensor and an unmeasured load, and whatever else befalls a real one.

    The policies to be judged see the last few readings, so they have no integrator.
    """

    history: int = 4
    load: float = 3.0
    sensor_noise: float = 0.03
    detuned: float = 0.5  # The share of the usual gain that the controller has.
    tunings: int = 1  # How many are in use, each for a third more gain than the last.
    manual: float = 0.0  # The chance on each step that an operator takes over, for about 25 steps.
    wise: bool = False  # The operator, or else the controller, answers the load.
    reach: float = 100.0  # How far the heater can go from what holds 50 degrees.

    logged_settings = (1.0, 1.0, 0.0, 0.0)
    setting_sizes = (0.1, 1.5, 1.5, 2.0)

    @property
    def limits(self) -> tuple[float, float]:
        return max(0, (50 - self.reach) / self.gain), min(100, (50 + self.reach) / self.gain)

    def reset(self, n: int, rng: Generator) -> State:
        s, tuning = super().reset(n, rng), (4 / 3) ** (2 * rng.integers(self.tunings, size=n))
        return s | {"tuning": self.detuned * tuning, "by_hand": np.full(n, np.nan), "read": s["before"]}

    def observe(self, s: State, rng: Generator) -> np.ndarray:
        s["read_before"], s["read"] = (
            s["read"],
            s["temperature"] + self.sensor_noise * rng.normal(size=len(s["read"])),
        )
        return np.column_stack([s["read"], s["set_point"]])

    def step(self, s: State, action: np.ndarray, rng: Generator) -> tuple[np.ndarray, bool]:
        n, total, error = len(action), s["sum"], s["set_point"] - s["read"]
        in_manual = ~np.isnan(s["by_hand"])
        reward, _ = super().step(s, action, rng)
        rate = s["tuning"] * self.proportional
        total = np.where(in_manual, action[:, 0] - rate * error, total + rate / self.lag * error)
        s["sum"] = total.clip(*self.limits)
        wanted = (s["set_point"] + s["loss"]) / self.gain if self.wise else action[:, 0]
        guess, chance = wanted + (1 if self.wise else 5) * rng.normal(size=n), rng.random(n)
        s["by_hand"] = np.where(
            in_manual,
            np.where(chance < 0.04, np.nan, s["by_hand"]),
            np.where(chance < self.manual, guess, np.nan),
        )
        return reward, False

    def control(self, settings: np.ndarray, seen: np.ndarray) -> np.ndarray:
        (forward, gain, damping, bias), (reading, set_point) = settings, seen[:, -1].T
        level = (50 + forward * (set_point - 50)) / self.gain + bias
        action = level + gain * (set_point - reading) - damping * (reading - seen[:, 0, 0])
        return action.clip(*self.limits)[:, None]

    def operate(self, s: State, seen: np.ndarray) -> np.ndarray:
        error, rise = s["set_point"] - s["read"], s["read"] - s["read_before"]
        automatic = self.level(s) + s["tuning"] * self.proportional * (error - self.damping * rise)
        automatic += 0.7 * s["loss"] * (self.wise and not self.manual)
        return np.where(np.isnan(s["by_hand"]), automatic, s["by_hand"]).clip(*self.limits)[:, None]


LOOPS = {
    "PID": Loop,
    "PID, unmeasured load": lambda seed: Loop(seed, load=6.0),
    "PID, load, last output logged": lambda seed: LoopWithOutput(seed, load=6.0),
    "PD with feedforward": lambda seed: Loop(seed, integral=False),
}
