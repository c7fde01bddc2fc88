"""Logs that are read in windows, against the same logs read at once."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offrl
from offrl import InputError, load
from offrl.data import memory
from offrl.data.large import dividing, scanning
from offrl.data.large.windows import places, window_like
from offrl.data.moments import Moments
from offrl.policy import ObservationScaler

TABLE = {"obs": "x*", "action": "u", "reward": "r", "terminal": "done"}


@pytest.fixture(autouse=True)
def small_windows(monkeypatch, tmp_path):
    monkeypatch.setattr(scanning, "MEGABYTE", 1000)
    monkeypatch.chdir(tmp_path)


def arrays(episodes=200, image=False):
    """Later episodes act further out and earn more, so that no stretch stands for the whole."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(5, 40, episodes)
    number, last = np.repeat(np.arange(episodes), sizes), np.isin(np.arange(sizes.sum()), sizes.cumsum() - 1)
    seen = np.float32(rng.normal(size=(len(last), 3)) + number[:, None] / 50)
    return {
        "observations": rng.integers(200, size=(len(last), 8, 8, 1), dtype=np.uint8) if image else seen,
        "actions": np.float32(rng.uniform(-1, 1, (len(last), 1)) * (1 + number[:, None] / 100)),
        "rewards": np.float32(rng.normal(size=len(last)) + number / 100),
        "terminals": last & (number % 2 == 0),
        "timeouts": last & (number % 2 == 1),
    }


def frame():
    logs = arrays()
    ends = logs["terminals"] | logs["timeouts"]
    columns = {f"x{i}": column for i, column in enumerate(logs["observations"].T)}
    columns |= {"u": logs["actions"][:, 0], "r": logs["rewards"], "done": logs["terminals"]}
    return pd.DataFrame(columns | {"cut": logs["timeouts"], "run": ends.cumsum() - ends})


def episodes_of(logs):
    ends = np.flatnonzero(logs["terminals"] | logs["timeouts"])[:-1] + 1
    return [
        dict(zip(logs, each, strict=True))
        for each in zip(*(np.split(a, ends) for a in logs.values()), strict=True)
    ]


def flat(path="logs.h5", **changes):
    with h5py.File(path, "w") as file:
        file.update({name: each for name, each in (arrays() | changes).items() if each is not None})
    return path, {}


def grouped():
    with h5py.File("logs.h5", "w") as file:
        for number, episode in enumerate(episodes_of(arrays())):
            file.create_group(f"data/demo_{number}").update(episode)
    return "logs.h5", {}


def d3rlpy():
    with h5py.File("logs.h5", "w") as file:
        file["num_episodes"] = len(episodes := episodes_of(arrays()))
        for number, episode in enumerate(episodes):
            file.update(
                {f"{name}_{number}": episode[name] for name in ("observations", "actions", "rewards")}
            )
            file[f"terminated_{number}"] = episode["terminals"][-1]
    return "logs.h5", {}


def table(changes=None, **options):
    frame().assign(**changes or {}).to_parquet("logs.parquet", row_group_size=700)
    return "logs.parquet", TABLE | options


def files():
    for number, part in frame().groupby(frame()["run"] // 5):
        part.to_csv(f"day-{number}.csv", index=False)
    return "day-*.csv", TABLE | {"episode": "run"}


def late_label(rows):
    return np.where(rows["run"] > 190, "Boost", np.where(rows["x0"] > rows["x1"], "on", "off"))


def with_a_rare_choice():
    amounts = arrays()["actions"]
    return np.hstack([amounts, (amounts > 0) + 5 * (np.arange(len(amounts))[:, None] == 2000)])


LAYOUTS = {
    "flat": flat,
    "segments": lambda: (flat()[0], {"segment": 7, "history": 2}),
    "choices": lambda: (flat(actions=np.round(arrays()["actions"]).astype(int))[0], {"discrete": True}),
    "images": lambda: flat(observations=arrays(image=True)["observations"]),
    "grouped": grouped,
    "d3rlpy": d3rlpy,
    "minari": lambda: (offrl.convert(arrays(), "logs-v0", format="minari"), {}),
    "own d4rl": lambda: (offrl.convert(arrays(), "logs.hdf5", format="d4rl"), {}),
    "own parquet": lambda: (offrl.convert(arrays(), "logs.parquet", format="parquet"), {}),
    "ids": lambda: table(episode="run"),
    "flags": lambda: table(timeout="cut"),
    "one step": lambda: table(one_step=True),
    "labels": lambda: table(
        {"u": late_label, "x3": late_label}, episode="run", discrete=True, categorical="x3"
    ),
    "outage": lambda: table(
        {"r": lambda rows: rows["r"].mask(rows["run"].between(50, 90))}, episode="run", na="NaN"
    ),
    "files": files,
    "limit": lambda: (flat(terminals=None)[0], {"time_limit": 30, "segment": 4}),
    "table's limit": lambda: table(episode="run", time_limit=39, segment=4),
    "masks": lambda: table(
        {"u": late_label, "can_on": True, "can_boost": lambda rows: rows["run"] > 150, "can_off": True},
        episode="run",
        discrete=True,
        mask="can_*",
    ),
    "rare choice": lambda: (flat(actions=with_a_rare_choice())[0], {"action": "a,b", "choices": "b"}),
}


def transitions(data):
    sides = (*data.observations.values(), *data.next_observations.values())
    columns = (*sides, data.actions, data.rewards, data.terminals, data.ends)
    return {
        row.tobytes() for row in np.hstack([each.reshape(len(data), -1) for each in columns], dtype=float)
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_hold_every_transition_and_the_pass_counts_as_one_read_does(layout):
    path, options = LAYOUTS[layout]()
    whole, sample = load(path, **options), load(path, window=200 if layout == "images" else 50, **options)
    assert len(sample) < len(whole) / 2
    assert sample.transitions == len(whole)
    assert str(sample.spec).lower() == str(whole.spec).lower()  # A mask's name may spell its label.
    assert sample.mean_return == pytest.approx(whole.mean_return)
    assert str(sample.schema).lower() == str(whole.schema).lower()
    ours, theirs = offrl.inspect(sample), offrl.inspect(whole)
    for name in theirs.keys() - {"warnings", "fingerprint", "columns"}:
        assert ours[name] == pytest.approx(theirs[name]), name
    assert ours["columns"] == [pytest.approx(each) for each in theirs["columns"]]
    assert len(ours["warnings"]) <= len(theirs["warnings"]) + 2

    rounds = -(-len(sample.whole.pieces) // sample.whole.together)
    assert set().union(*(transitions(window_like(sample, 3, n)) for n in range(rounds))) == transitions(whole)
    if not whole.spec.history:
        scalers = [ObservationScaler.standard(each.spec, each._yardsticks, 0) for each in (sample, whole)]
        np.testing.assert_allclose(*([each.mean, each.gain] for each in scalers), rtol=1e-5)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 600), min_size=1, max_size=5), st.floats(-1e6, 1e6))
def test_moments_add_up(sizes, level):
    values = level + np.random.default_rng(0).normal(size=(sum(sizes), 2))
    first, *rest = map(Moments.of, np.split(values, np.cumsum(sizes)[:-1]))
    total = sum(rest, first)
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(getattr(total, name), getattr(values, name)(axis=0), rtol=1e-7, atol=1e-9)


def test_each_window_reaches_through_the_logs_and_depends_on_the_seed():
    whole = load(flat()[0], window=50).whole
    chosen = places(whole, seed=0, number=0)
    assert np.diff([0, *chosen, len(whole.pieces)]).max() <= 2 * -(-len(whole.pieces) // whole.together)
    assert places(whole, 1, 0) != chosen == places(whole, 0, 0) != places(whole, 0, 1)


@pytest.mark.parametrize("layout", ["flat", "minari", "ids", "files"])
def test_windows_switch_on_by_themselves_and_the_source_reads_them_again(layout, monkeypatch):
    path, options = LAYOUTS[layout]()
    monkeypatch.setattr(memory, "machine_memory", lambda: 240_000)
    sample = load(path, **options)
    assert sample.source["window"] == 64
    assert "read in windows" in " ".join(sample.warnings)
    assert load(**json.loads(json.dumps(sample.source))).fingerprint == sample.fingerprint


@pytest.mark.parametrize("window", [None, 50])
def test_episodes_that_minaris_metadata_does_not_count_are_never_left_out(window):
    path, _ = LAYOUTS["minari"]()
    (file,) = Path(path).rglob("metadata.json")
    stated = json.loads(file.read_text())
    file.write_text(json.dumps(stated | {"total_episodes": 3}))
    with pytest.raises(InputError, match=f"holds {stated['total_episodes']} episodes, but .* states 3"):
        load(path, window=window)


def test_a_fault_anywhere_is_found_and_placed():
    rewards, seen = arrays()["rewards"], arrays()["observations"]
    rewards[4001], seen[[3000, 3002], 1] = np.nan, -9999
    with pytest.raises(InputError, match="'rewards', row 4001 is NaN"):
        load(flat(rewards=rewards)[0], window=50)
    with pytest.raises(InputError, match="--na -9999"):
        load(flat(observations=seen)[0], window=50)
    path, options = table({"r": rewards}, episode="run")
    with pytest.raises(InputError, match="row 4002, column 'r' is empty"):
        load(path, window=50, **options)


@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation, lambda rows: np.arange(rows)[::-1]])
def test_a_table_out_of_order_is_refused(order):
    rows = frame().assign(t=lambda rows: np.arange(len(rows)))
    rows.iloc[order(len(rows))].to_parquet("logs.parquet")
    with pytest.raises(InputError, match="Sort it by episode and time"):
        load("logs.parquet", window=50, episode="run", time="t", **TABLE)


def test_rows_after_a_terminal_start_no_episode():
    path, options = table({"run": lambda rows: rows["run"] // 20}, episode="run")
    ours, theirs = (offrl.inspect(path, window=window, **options) for window in (50, None))
    assert (ours["episodes"], ours["dropped"]) == (10, theirs["dropped"])


def test_an_episode_that_comes_back_is_refused():
    path, options = table({"run": lambda rows: rows.index // 1000 % 2}, episode="run")
    with pytest.raises(InputError, match="Sort it by episode and time"):
        load(path, window=50, **options)


def test_error_codes_are_judged_against_all_the_logs():
    seen = arrays()["observations"]
    seen[1000:1400, 1] = -999
    with pytest.raises(InputError, match=r"is -999 in 3\d\d rows"):
        load(flat(observations=seen)[0], window=50)
    seen[1000:1400, 1] = np.random.default_rng(0).normal(size=400) / 1000
    seen[[1200, 1203, 1206], 1] = 4
    assert load(flat(observations=seen)[0], window=50).whole


def test_an_endless_series_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(dividing, "LONGEST_EPISODE", 10_000)
    never = np.zeros(len(arrays()["rewards"]), bool)
    sample = load(flat(terminals=never, timeouts=never)[0], window=50)
    assert len(sample) < len(never) / 2
    assert "They are cut" in " ".join(sample.warnings)
    assert sample.transitions == len(never) - len(sample.whole.pieces)


def test_a_file_that_changes_is_noticed():
    sample = load(flat()[0], window=50)
    flat(rewards=-arrays()["rewards"])
    with pytest.raises(InputError, match="has changed"):
        window_like(sample, 0, 1)


def test_a_sample_is_never_written_as_if_it_were_the_logs():
    with pytest.raises(InputError, match="needs all the logs"):
        offrl.convert(load(flat()[0], window=50), "out.parquet", format="parquet")


def test_files_that_cannot_be_divided_widen_the_window_or_are_refused(monkeypatch):
    np.savez("logs.npz", **arrays())
    monkeypatch.setattr(memory, "machine_memory", lambda: 600_000)
    assert load(["logs.npz"] * 8).whole.together == 4
    monkeypatch.setattr(scanning, "machine_memory", lambda: 600_000)
    with pytest.raises(InputError, match="can be read only whole"):
        load(["logs.npz"] * 8)


def test_small_windows_leave_the_sample_its_usual_size():
    usual, small = (load(flat()[0], window=window) for window in (64, 16))
    assert len(small) == pytest.approx(len(usual), rel=0.2)
    assert len(window_like(small, 0, 1)) < len(small) / 3
