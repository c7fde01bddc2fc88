"""Write a dataset in Minari's HDF5 layout."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

import h5py
import numpy as np

from offrl.data.dataset import Dataset
from offrl.data.episodes import first_rows
from offrl.data.formats import minari_spaces
from offrl.data.formats.minari import hdf5_name
from offrl.data.formats.minari_spaces import Space
from offrl.data.sources import MINARI_ID
from offrl.errors import InputError
from offrl.spec import Discrete, Route, Spec

MINARI_VERSION = "0.5.3"  # Minari refuses versions newer than its own, so state the oldest that we support.


def write_minari(
    dataset: Dataset,
    folder: str | os.PathLike[str],
    *,
    dataset_id: str,
    spaces: tuple[str, str] | None = None,
    env_spec: str | None = None,
) -> None:
    """Write the transitions to `folder`, which appears whole or not at all. Images are stored raw.

    Args:
        dataset: The transitions. Rows that `load` dropped are not written.
        folder: A new or empty folder.
        dataset_id: Minari's name for the dataset, such as "plant/march-v0".
        spaces: The observation and action spaces in Minari's JSON. By default they come from the spec.
        env_spec: Gymnasium's JSON description of the environment.
    """
    if not MINARI_ID.fullmatch(dataset_id):
        raise InputError(f"'{dataset_id}' is not a Minari id. Give one like 'plant/march-v0'.")
    spaces = spaces or (
        json.dumps(minari_spaces.of_observation(dataset.spec.parts)),
        json.dumps(minari_spaces.of_action(dataset.spec.action)),
    )
    observation_spaces = minari_spaces.array_spaces(dataset_id, json.loads(spaces[0]))
    action_space = json.loads(spaces[1])
    _require_fit(dataset.spec, observation_spaces, action_space)
    metadata = {
        "dataset_id": dataset_id,
        "minari_version": MINARI_VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": int(dataset.ends.sum()),
        "total_steps": len(dataset),
        "observation_space": spaces[0],
        "action_space": spaces[1],
    } | ({} if env_spec is None else {"env_spec": env_spec})

    target = Path(folder).resolve()
    try:
        if target.exists() and (target.is_file() or any(target.iterdir())):
            raise InputError(f"{folder} already exists. Remove it, or choose another folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as scratch:
            data = Path(scratch, "dataset", "data")
            data.mkdir(parents=True)
            _write_episodes(data / "main_data.hdf5", dataset, observation_spaces, action_space)
            metadata["dataset_size"] = round((data / "main_data.hdf5").stat().st_size / 1e6, 1)
            (data / "metadata.json").write_text(json.dumps(metadata))
            _sync(*data.iterdir(), data, data.parent)
            data.parent.replace(target)
        _sync(target.parent)
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written: {error}. Check its permissions and free space."
        ) from error


def _require_fit(spec: Spec, observation_spaces: dict[Route, Space], action_space: Space) -> None:
    shapes = {route: minari_spaces.shape(space) for route, space in observation_spaces.items()}
    action = minari_spaces.read_action("The dataset", action_space)
    same_actions = type(action) is type(spec.action) and action.size == spec.action.size
    if shapes != {part.route: part.shape for part in spec.parts} or not same_actions:
        raise InputError(
            f"The spaces do not fit the dataset, which has {spec.describe_observation()} and the actions "
            f"{spec.action}. Give its own spaces, or none."
        )


def _write_episodes(
    path: Path, dataset: Dataset, observation_spaces: dict[Route, Space], action_space: Space
) -> None:
    action = dataset.spec.action
    actions = dataset.actions + action.start if isinstance(action, Discrete) else dataset.actions
    columns = {
        "actions": actions.astype(minari_spaces.dtype(action_space)).reshape(
            -1, *minari_spaces.shape(action_space)
        ),
        "rewards": dataset.rewards.astype(np.float64),
        "terminations": dataset.terminals,
        "truncations": dataset.ends & ~dataset.terminals,
    }
    stops = np.flatnonzero(dataset.ends) + 1
    with h5py.File(path, "w", track_order=True) as file:
        for number, (start, stop) in enumerate(zip(first_rows(dataset.ends), stops, strict=True)):
            episode = file.create_group(f"episode_{number}")
            episode.attrs.update(id=number, total_steps=stop - start)
            episode.create_group("infos")
            for name, column in columns.items():
                episode[name] = column[start:stop]
            for part in dataset.spec.parts:
                final = dataset.next_observations[part.name][stop - 1 : stop]
                seen = np.concatenate([dataset.observations[part.name][start:stop], final])
                dtype = minari_spaces.dtype(observation_spaces[part.route])
                episode[hdf5_name("observations", part.route)] = seen.astype(dtype, copy=False)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
