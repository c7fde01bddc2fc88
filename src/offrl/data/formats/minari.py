"""Minari datasets, read without Minari, which would import whatever module the metadata names."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from offrl.data.arrays.checks import as_flags
from offrl.data.arrays.log import Log, label
from offrl.data.damage import require_content
from offrl.data.formats import episodic, minari_spaces
from offrl.data.formats.hdf5 import Hdf5
from offrl.data.formats.minari_spaces import MASKS, Space
from offrl.data.memory import Budget
from offrl.errors import InputError
from offrl.extras import missing_extra
from offrl.spec import Discrete, Route
from offrl.storage import SEAL, seal_of

JPEG_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


Fetch = Callable[[str, Route], np.ndarray]
"""Gives one stored array of an episode, by its column and its route inside that. A missing info is empty."""


def read_metadata(folder: Path) -> dict[str, Any]:
    metadata = json.loads((folder / "metadata.json").read_bytes())
    for key in ("observation_space", "action_space", "total_episodes", "total_steps"):
        if key not in metadata:
            raise InputError(
                f"{folder / 'metadata.json'} has no '{key}'. Add it, or write the dataset again."
            )
    if (kind := metadata.setdefault("data_format", "hdf5")) not in ("hdf5", "arrow", "parquet"):
        raise InputError(f"{folder} is stored as '{kind}'. Write it as hdf5, arrow or parquet.")
    if metadata.get(SEAL) not in (None, metadata_seal(metadata)):
        raise InputError(
            f"{folder / 'metadata.json'} is damaged. Copy or write the dataset again, or if you edited it, "
            f"remove its '{SEAL}'."
        )
    return metadata


def count_episodes(folder: Path) -> int:
    """Those that are stored, which must be those that the metadata states."""
    metadata = read_metadata(folder)
    if metadata["data_format"] == "hdf5":
        require_content(path := folder / "main_data.hdf5")
        with h5py.File(path, "r") as root:
            stored = sum(name.startswith("episode_") for name in root)
    else:
        stored = sum(each.name.isdecimal() for each in folder.iterdir())
    _require_as_stated(folder, metadata, "episodes", stored)
    return stored


def _require_as_stated(folder: Path, metadata: dict[str, Any], what: str, found: int) -> None:
    if found != (stated := metadata[f"total_{what}"]):
        raise InputError(
            f"{folder} holds {found} {what}, but its metadata.json states {stated}. Copy or write the "
            "dataset again."
        )


def read(folder: Path, budget: Budget, span: slice) -> Log:
    """Read a `span` of the episodes in a dataset's `data` folder."""
    origin, metadata = str(folder), read_metadata(folder)
    spaces, texts = minari_spaces.without_text(origin, json.loads(metadata["observation_space"]))
    action_space = json.loads(metadata["action_space"])
    action = minari_spaces.read_action(origin, action_space)

    numbers = range(span.start, span.stop or count_episodes(folder))
    stored = _stored_episodes(folder, metadata["data_format"], budget, numbers)
    episodes, masks = [], []
    for number, fetch in enumerate(stored, span.start):
        episodes.append(_episode(f"{origin}, episode {number}", fetch, spaces, action_space, budget))
        masks.append(fetch(*MASKS))
    log = episodic.join(origin, episodes, final_observations=True)
    if not span.stop:
        _require_as_stated(folder, metadata, "steps", len(log))
    if isinstance(action, Discrete) and any(each.size for each in masks):
        log = _with_masks(log, masks, episodes, action)
    step_limit = json.loads(metadata.get("env_spec") or "{}").get("max_episode_steps")
    return replace(
        log,
        discrete=isinstance(action, Discrete),
        action_space=action,
        categories={route: minari_spaces.categories(space) for route, space in spaces.items()},
        step_limit=None if step_limit is None else int(step_limit),
        own=SEAL in metadata,
        warnings=(*log.warnings, *(f"{origin}: '{name}' is text, and is left out." for name in texts)),
    )


def metadata_seal(metadata: dict[str, object]) -> str:
    """Of what the episodes cannot confirm. Minari rewrites the rest when it adds some."""
    return seal_of([metadata.get(key) for key in ("observation_space", "action_space", "env_spec")])


def _with_masks(log: Log, masks: list[np.ndarray], episodes: list[episodic.Episode], action: Discrete) -> Log:
    """Minari keeps an info for each observation, the final one included."""
    shapes = [(len(episode.rewards) + 1, action.size) for episode in episodes]
    if [each.shape for each in masks] == shapes:
        pairs = np.concatenate([np.stack([each[:-1], each[1:]], axis=1) for each in masks]) != 0
        taken = log.actions.reshape(-1, 1) - action.start == np.arange(action.size)
        if pairs[:, 0][taken].all():
            return replace(log, masks=pairs)
    doubt = (
        f"{log.origin}: '{label(*MASKS)}' is not used, as it does not fit the steps or forbids their actions."
    )
    return replace(log, warnings=(*log.warnings, doubt))


def hdf5_name(column: str, route: Route) -> str:
    return "/".join([column, *(key if isinstance(key, str) else f"_index_{key}" for key in route)])


def _stored_episodes(folder: Path, data_format: str, budget: Budget, numbers: range) -> Iterator[Fetch]:
    if data_format == "hdf5":
        with h5py.File(path := folder / "main_data.hdf5", "r") as root:
            file = Hdf5(root, str(path), budget)
            for number in numbers:
                yield partial(_fetch_hdf5, file.group(f"episode_{number}"))
    else:
        from offrl.data.formats import minari_arrow  # pyarrow is slow to import.

        for number in numbers:
            yield minari_arrow.Table(folder / str(number) / f"part-0.{data_format}", budget).fetch


def _fetch_hdf5(episode: Hdf5, column: str, route: Route) -> np.ndarray:
    if column == "infos" and not (episode.has_group(column) and route[0] in episode.group(column).names()):
        return np.zeros(0)
    read = episode.array_or_bytes if column == "observations" else episode.array
    return read(hdf5_name(column, route))


def _episode(
    where: str, fetch: Fetch, spaces: dict[Route, Space], action_space: Space, budget: Budget
) -> episodic.Episode:
    def shaped(column: str, route: Route, space: Space) -> np.ndarray:
        what = f"{where}: '{label(column, route)}'"
        stored, shape = fetch(column, route), minari_spaces.shape(space)
        if _is_jpeg(stored, shape):
            return _decode_jpeg(what, stored, shape, budget)
        # Arrow flattens each row, and a lone number may or may not have its own axis.
        if stored.shape[1:] not in (shape, (math.prod(shape),)) and (stored.ndim, shape) != (1, (1,)):
            raise InputError(
                f"{what} has rows of shape {stored.shape[1:]}, but its space has {shape}. Correct the space."
            )
        return stored.reshape(len(stored), *shape)

    actions = [shaped("actions", *each) for each in minari_spaces.array_spaces(where, action_space).items()]
    if len({len(each) for each in actions}) > 1:
        raise InputError(f"{where}: the parts of 'actions' differ in length. Write the dataset again.")
    return episodic.Episode(
        observations={route: shaped("observations", route, space) for route, space in spaces.items()},
        actions=_side_by_side(actions),
        rewards=fetch("rewards", ()),
        terminals=as_flags(f"{where}: 'terminations'", fetch("terminations", ())),
        timeouts=as_flags(f"{where}: 'truncations'", fetch("truncations", ())),
    )


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.hstack([each.reshape(len(each), -1) for each in parts])


def _is_jpeg(stored: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Decided from what is stored, as older datasets have no flag for it."""
    if stored.dtype == object:
        return True
    # Frames that all compress to one size make a plain 2-D array, just as flattened pixels do.
    if stored.dtype != np.uint8 or stored.ndim != 2 or len(shape) < 2:
        return False
    return all(frame[:10].tobytes() == JPEG_START for frame in stored)


def _decode_jpeg(what: str, frames: np.ndarray, shape: tuple[int, ...], budget: Budget) -> np.ndarray:
    try:
        from PIL import Image
    except ImportError as error:
        raise missing_extra(f"{what} holds JPEG images. Reading them", "minari") from error
    budget.claim(what, (len(frames), *shape), np.dtype(np.uint8))
    images = np.empty((len(frames), *shape), np.uint8)
    for row, frame in enumerate(frames):
        with Image.open(io.BytesIO(bytes(frame)), formats=["JPEG"]) as image:
            found = (image.height, image.width, len(image.getbands()))
            if found != (*shape, 1)[:3]:
                raise InputError(
                    f"{what}, row {row} is an image of shape {found}, but its space has {shape}. "
                    "Correct the space."
                )
            images[row] = np.asarray(image).reshape(shape)
    return images
