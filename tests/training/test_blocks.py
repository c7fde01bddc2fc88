"""The loop that accelerators get, whose trips are counted beforehand, on whichever device JAX has."""

import re

import jax
import numpy as np
import pytest

import offrl
from offrl.nn.arrays import name_arrays
from offrl.training import loop
from tests import tasks

CASES = {
    "td3bc": (tasks.logs, {"actor_delay": 3, "episode_share": 0.5}),
    "rainbow": (tasks.choices, {}),
}


def session(name):
    logs, settings = CASES[name]
    return offrl.start(tasks.small(name, **settings), logs(), steps=120)


def state_after(name, *stops):
    made = session(name)
    for stop in stops:
        made.advance(stop)
    return name_arrays(made.state) | made.metrics()


@pytest.mark.parametrize("name", tasks.slow_but(["td3bc"], CASES))
def test_blocks_compute_what_the_plain_loop_does_wherever_a_run_stops(name, monkeypatch):
    monkeypatch.setattr(loop, "BLOCK", 5)
    monkeypatch.setattr(loop, "on_accelerator", lambda: False)
    plain = state_after(name, 20)
    monkeypatch.setattr(loop, "on_accelerator", lambda: True)
    unbroken, stopped = state_after(name, 20), state_after(name, 1, 6, 7, 17, 20)
    rounding = 0 if jax.default_backend() == "cpu" else 1e-3
    for key, value in unbroken.items():
        np.testing.assert_allclose(stopped[key], value, rtol=rounding, atol=rounding, err_msg=key)
        np.testing.assert_allclose(plain[key], value, rtol=1e-3, atol=1e-3, err_msg=key)


@pytest.mark.parametrize("blocks", [True, False])
def test_every_loop_of_a_block_has_a_known_number_of_trips(blocks, monkeypatch):
    monkeypatch.setattr(loop, "BLOCK", 5)
    monkeypatch.setattr(loop, "on_accelerator", lambda: blocks)
    made, zero = session("td3bc"), np.int32(0)
    arguments = jax.device_put(made.agent), made.carry, made.replay, made.streams, zero, zero
    program = loop.offline_program(made.shape).lower(*arguments).compile().as_text()
    loops = re.findall(r" while\(.*", program)
    assert loops
    assert all("known_trip_count" in each for each in loops) == blocks
