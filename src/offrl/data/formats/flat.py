"""Named arrays with a row per step: the layout of D4RL files, NPZ files and arrays in memory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from offrl.data.arrays.checks import as_flags, as_numbers, require_rows
from offrl.data.arrays.log import Arrays, Log, label
from offrl.errors import InputError
from offrl.spec import leaves

SPELLINGS = {
    "observations": "observations observation obs states state",
    "actions": "actions action acts act",
    "rewards": "rewards reward rews rew",
    "next_observations": "next_observations next_observation next_obs new_obs next_states next_state",
    "terminals": "terminals terminal terminated terminateds terminations termination",
    "timeouts": "timeouts timeout truncated truncateds truncations truncation",
    "dones": "dones done",
    "episode_starts": "episode_starts episode_start",
}
ROLES = {spelling: role for role, spellings in SPELLINGS.items() for spelling in spellings.split()}
REQUIRED = ("observations", "actions", "rewards")
FLAGS = ("terminals", "timeouts", "dones", "episode_starts")
KNOWN_EXTRAS = ("infos", "info", "metadata", "episode_returns")


def read(origin: str, names: Collection[str], fetch: Callable[[str], Any]) -> Log:
    """Build a log from the arrays called `names`. Only those with a role are fetched."""
    found, unknown = _roles(origin, names)
    rewards = as_numbers(f"{origin}: '{found['rewards']}'", fetch(found["rewards"]))

    def rows(name: str, values: Any) -> np.ndarray:
        array = as_numbers(f"{origin}: '{name}'", values)
        require_rows(origin, name, array, len(rewards))
        return array

    def observations(name: str) -> Arrays:
        nested = fetch(name)
        _require_text_keys(f"{origin}: '{name}'", nested)
        arrays = {route: rows(label(name, route), values) for route, values in leaves(nested)}
        return {(): arrays[()][:, None]} if () in arrays and arrays[()].ndim == 1 else arrays

    flags = {
        role: as_flags(f"{origin}: '{name}'", rows(name, fetch(name)))
        for role, name in found.items()
        if role in FLAGS
    }
    terminals, timeouts, warnings = _ends(origin, flags, len(rewards))
    if unknown:
        warnings.append(f"{origin}: these names have no known role and are not read: {', '.join(unknown)}.")
    return Log(
        origin,
        observations=observations(found["observations"]),
        actions=rows(found["actions"], fetch(found["actions"])),
        rewards=rewards,
        terminals=terminals,
        timeouts=timeouts,
        next_observations=observations(found["next_observations"]) if "next_observations" in found else None,
        warnings=tuple(warnings),
    )


def _roles(origin: str, names: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """The name that fills each role, and the names that fill none."""
    found: dict[str, str] = {}
    unknown = []
    for name in names:
        spelling = str(name).lower()
        role = ROLES.get(spelling)
        if role in found:
            raise InputError(f"{origin} has both '{found[role]}' and '{name}' for its {role}. Remove one.")
        if role is not None:
            found[role] = name
        elif spelling not in KNOWN_EXTRAS:
            unknown.append(str(name))
    if missing := [role for role in REQUIRED if role not in found]:
        held = ", ".join(f"'{name}'" for name in list(names)[:12]) or "nothing"
        raise InputError(
            f"{origin} has no {' or '.join(missing)}; it holds {held}. Name the arrays 'observations', "
            "'actions', 'rewards', 'terminals' and 'timeouts'."
        )
    return found, unknown


def _require_text_keys(what: str, nested: Any) -> None:
    if isinstance(nested, Mapping):
        if not all(isinstance(key, str) for key in nested):
            raise InputError(f"{what} has the keys {list(nested)}. Use text keys, or a tuple.")
        nested = tuple(nested.values())
    if isinstance(nested, tuple):
        for member in nested:
            _require_text_keys(what, member)


def _ends(
    origin: str, flags: Mapping[str, np.ndarray], rows: int
) -> tuple[np.ndarray, np.ndarray | None, list[str]]:
    """Terminals, time-outs and warnings. `dones` and `episode_starts` mark an end without saying which."""
    terminals, timeouts, dones = flags.get("terminals"), flags.get("timeouts"), flags.get("dones")
    warnings = []
    if terminals is None and dones is None:
        terminals = np.zeros(rows, bool)
        warnings.append(f"{origin} has no 'terminals', so every episode's end counts as a time-out.")
    elif terminals is None and dones is not None:
        terminals = dones if timeouts is None else dones & ~timeouts
        if timeouts is None:
            warnings.append(
                f"{origin} has only 'dones', which is read as termination. If it also marks time-outs, "
                "values will be wrong: add 'timeouts', or rename it to that if the task never ends."
            )
    assert terminals is not None

    other_ends = [dones] if dones is not None else []
    if "episode_starts" in flags:
        other_ends.append(np.append(flags["episode_starts"][1:], True)[:rows])
    for ends in other_ends:
        timeouts = ends & ~terminals if timeouts is None else timeouts | (ends & ~terminals)
    return terminals, timeouts, warnings
