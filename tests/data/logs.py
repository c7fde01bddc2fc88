"""Small made-up logs, and writers that put them in each format."""

import h5py
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

VECTOR = spaces.Box(-np.inf, np.inf, (2,))
TORQUE = spaces.Box(-2, 2, (1,))


def steps(rows=10, *, terminals=(), timeouts=(), **changes):
    """Row i observes (i, -i). A change of None leaves that array out."""
    index = np.arange(rows)
    arrays = {
        "observations": np.stack([index, -index], axis=1).astype(np.float32),
        "actions": np.cos(index, dtype=np.float32)[:, None],
        "rewards": index / 2,
        "terminals": None if terminals is None else np.isin(index, terminals),
        "timeouts": None if timeouts is None else np.isin(index, timeouts),
    }
    return {name: array for name, array in (arrays | changes).items() if array is not None}


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def write_npz(path, arrays):
    np.savez(path, **arrays)
    return path


def episode(rows=4, *, start=0, terminated=False, **changes):
    arrays = {name: array[start:] for name, array in steps(start + rows + 1).items()}
    last = np.arange(rows) == rows - 1
    fields = {
        "observations": arrays["observations"],
        "actions": arrays["actions"][:-1],
        "rewards": arrays["rewards"][:-1],
        "terminations": last & terminated,
        "truncations": last & (not terminated),
    }
    return EpisodeBuffer(**(fields | changes))


def write_with_minari(folder, episodes, observation_space=VECTOR, action_space=TORQUE, **options):
    folder.mkdir(parents=True)
    MinariStorage.new(folder / "data", observation_space, action_space, **options).update_episodes(episodes)
    return folder


def warned(dataset, text):
    return any(text in warning for warning in dataset.warnings)
