"""Files that other people made go through training and conversion."""

import numpy as np
import pytest

import offrl
from tests.public import public_path


@pytest.mark.parametrize(
    "name",
    [
        "d3rlpy/cartpole_v1.1.0.h5",
        "minari/D4RL/door/human-v2",
        "rllib/cartpole-parquet",
        "rllib/pendulum_medium_sac_50eps.zip",
        "stable-baselines/expert_pendulum.npz",
    ],
)
@pytest.mark.slow
def test_it_trains_an_agent_and_converts(tmp_path, name):
    dataset = offrl.load(public_path(f"data/{name}"))
    run = offrl.train(offrl.BC(hidden=(8,)), dataset, steps=3, out=tmp_path / "run", progress=False)
    actions = run.policy.act(dataset.observations["observation"][:5])
    assert (actions.shape, np.isfinite(actions).all()) == (dataset.actions[:5].shape, True)
    for format in ("d4rl", "parquet"):
        converted = offrl.convert(dataset, tmp_path / f"log.{format}", format=format)
        assert offrl.load(converted).fingerprint == dataset.fingerprint
