import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from offrl.extras import PACKAGES
from tests import tasks
from tests.cli.commands import offrl

ROOT = Path(__file__).parents[1]


def test_the_packages_that_errors_name_are_those_of_the_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for extra, packages in PACKAGES.items():
        assert packages == [each.partition(">=")[0] for each in extras[extra]]


@pytest.mark.parametrize(
    ("module", "arguments", "extra"),
    [
        ("ray", "bc logs.npz --executor ray", "ray"),
        ("tensorboard", "bc logs.npz --track tensorboard", "tensorboard"),
        ("wandb", "bc logs.npz --track wandb", "wandb"),
        ("ale_py", "dqn --env Pong --env-preset atari", "atari"),
        ("minatar.gym", "dqn --env Breakout --env-preset minatar", "minatar"),
        ("dm_control.suite", "sac --env cartpole-swingup --env-preset dmc-pixels", "dmc"),
        ("mujoco", "sac --env Hopper-v5", "mujoco"),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(module, arguments, extra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("logs.npz", **tasks.logs())
    for loaded in [name for name in sys.modules if name.startswith("gymnasium.envs.mujoco")]:
        monkeypatch.delitem(sys.modules, loaded)
    monkeypatch.setitem(sys.modules, module, None)
    result = offrl(f"train {arguments} --steps 1 --out run")
    assert result.exit_code == 2
    assert f'pip install "{PACKAGES[extra][0]}"' in result.stderr
    assert f'pip install ".[{extra}]"' in result.stderr
