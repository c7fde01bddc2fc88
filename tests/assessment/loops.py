"""A level under PI control with no added noise, and the ways in which such a plant is still excited."""

import numpy as np
import pandas as pd

import offrl

EPISODES, STEPS = 40, 60
FLAGS = {"action": "valve", "cost": "cost", "episode": "batch"}


def run_loop(act=None, *, changes=0.0, tunings=1, manual=0.0, hidden=0.0, noise=0.0, upsets=0.03, seed=0):
    """level' = 0.9 level + 0.1 (the valve a step ago) + w. The seed fixes all but the actions."""
    rng, n, rows = np.random.default_rng(seed), EPISODES, []
    target = rng.uniform(-1, 1, n)
    level, total, earlier, held = target.copy(), target.copy(), target.copy(), np.full(n, np.nan)
    gain, draught = 0.4 * 2.0 ** (np.arange(n) % tunings), np.zeros(n)
    for step in range(STEPS + 1):
        luck, chances = rng.normal(size=(4, n)), rng.random((3, n))
        error, draught = target - level, 0.9 * draught + hidden * luck[2]
        total = total + 0.1 * gain * error
        valve = np.where(np.isnan(held), total + gain * error - draught + noise * luck[3], held)
        valve = act(np.column_stack([level, target]))[:, 0] if act else valve
        total = np.where(np.isnan(held), total, held - gain * error)
        following = 0.9 * level + 0.1 * (earlier + draught) + upsets * luck[0]
        columns = {"batch": np.arange(n), "step": step, "level": level, "target": target, "error": error}
        rows.append(
            pd.DataFrame(columns | {"was": earlier, "valve": valve, "cost": (target - following) ** 2})
        )
        level, earlier = following, valve
        target = np.where(chances[0] < changes, 2 * chances[1] - 1, target)
        starts = np.where(chances[2] < manual, valve + 0.3 * luck[1], np.nan)
        held = np.where(np.isnan(held), starts, np.where(chances[2] < 0.1, np.nan, held))
    return pd.concat(rows).sort_values(["batch", "step"])


def loop_logs(obs="level,target", **events):
    return offrl.load(run_loop(**events), obs=obs, **FLAGS)


def brisk(seen):
    return (seen[:, 1] + 1.5 * (seen[:, 1] - seen[:, 0]))[:, None]


def proportional(gain, bias=0):
    return lambda seen: bias + gain * (seen[:, 1:2] - seen[:, :1])


def true_gain(act, **events):
    return loop_logs(act=act, **events).mean_return - loop_logs(**events).mean_return
