"""Where episodes end, and which rows make up each transition."""

import numpy as np
import pandas as pd
import pytest

import offrl
from offrl.data import load
from offrl.errors import InputError
from tests.data.logs import warned
from tests.data.tables.samples import KINDS, counted, load_counted, pairs, saved, typed


def test_one_truncated_step_keeps_its_final_observation():
    dataset = typed("x,u,r 3,1,5 4,,")
    assert (pairs(dataset), dataset.terminals.tolist()) == ([(3, 4)], [False])
    assert (dataset.dropped, dataset.returns.tolist()) == ({"final observation": 1}, [5])


def test_no_transition_joins_two_episodes():
    frame = counted(x=[0, 1, 2, 100, 101, 102], e=list("aaabbb"))
    assert pairs(load_counted(frame, episode="e")) == [(0, 1), (1, 2), (100, 101), (101, 102)]


def test_a_flag_in_the_middle_makes_two_episodes():
    dataset = load_counted(counted(done=np.arange(10) == 5), terminal="done")
    assert (dataset.returns.tolist(), dataset.dropped) == ([6, 4], {"no next observation": 1})
    assert np.flatnonzero(dataset.terminals).tolist() == [5]


def test_episodes_of_one_row_are_counted():
    dataset = load_counted(counted(e=list("ABBC")), episode="e")
    assert (dataset.episodes, pairs(dataset), dataset.dropped) == (3, [(1, 2)], {"no next observation": 3})
    assert warned(dataset, "2 episodes of only one row")


def test_a_time_limit_tells_ends_apart_and_splits_nothing():
    dataset = load_counted(counted(e=list("aabbbcccccc")), episode="e", time_limit=3)
    assert (dataset.returns.tolist(), np.flatnonzero(dataset.terminals).tolist()) == ([2, 3, 6], [1])
    assert warned(dataset, "longer than its stated limit of 3")


def test_without_flags_ends_are_time_outs_and_returns_hold_every_reward():
    frame = counted(e=np.repeat([0, 1, 2], 4), r=np.repeat([1, 10, 100], 4))
    dataset = load_counted(frame, episode="e")
    assert (dataset.returns.tolist(), dataset.terminals.any()) == ([4, 40, 400], False)
    assert warned(dataset, "counts as a time-out")


def test_a_terminal_beats_a_time_out_and_later_rows_are_counted():
    frame = counted(e=list("aaaabb"), done=[0, 1, 1, 0, 0, 0], cut=[0, 1, 0, 0, 0, 1])
    dataset = load_counted(frame, episode="e", terminal="done", timeout="cut")
    assert (pairs(dataset), dataset.terminals.tolist()) == ([(0, 1), (1, 1), (4, 5)], [False, True, False])
    assert dataset.dropped == {"after a terminal": 2, "no next observation": 1}
    assert warned(dataset, "left out (after a terminal: 2)")


def test_one_step_makes_each_row_a_whole_episode():
    dataset = load_counted(counted(r=[5, 6, 7], t=0), one_step=True, time="t")
    assert (dataset.returns.tolist(), dataset.terminals.tolist(), dataset.dropped) == (
        [5, 6, 7],
        [True] * 3,
        {},
    )


def test_segments_start_again_after_a_gap():
    dataset = load_counted(counted(t=[0, 1, 2, 3, 4, 50, 51, 52]), time="t", max_gap=1, segment=3)
    assert pairs(dataset) == [(0, 1), (1, 2), (3, 4), (5, 6), (6, 7)]


@pytest.mark.parametrize(("cell", "mark"), [("Bad", "bad"), ("-999.0", "-999"), ("", "NaN"), ("I/O", "I/O")])
@pytest.mark.parametrize("row", ["{},1,1", "2,{},1", "2,1,{}"])
def test_a_marked_value_ends_its_episode_and_is_counted(row, cell, mark):
    dataset = typed(f"x,u,r 0,1,1 1,1,1 {row.format(cell)} 3,1,1 4,1,1", na=mark)
    assert pairs(dataset) == [(0, 1), (3, 4)]
    assert dataset.dropped == {"missing value": 1, "no next observation": 2}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("x,u,r 0,1,1 1,,1 2,1,1", {}, "line 3, column 'u' is empty"),
        ("x,u,r,e 0,1,1,a 1,1,1, 2,1,1,a", {"episode": "e", "na": "NaN"}, "line 3, column 'e' is empty"),
        ("x,u,r,d 0,1,1,0 1,1,1,2", {"terminal": "d"}, "line 3, column 'd' is 2, but a flag is 0 or 1"),
        ("x,u,r,e 0,1,1,a 1,1,1,b", {"episode": "e"}, "none of the 2 rows .* --one-step"),
    ],
)
def test_rows_that_cannot_be_placed_are_refused(rows, options, message):
    with pytest.raises(InputError, match=message):
        typed(rows, **options)


def random_log(rng):
    """Episodes written in a random layout, the options that read it, and the true transitions."""
    has_final, has_id, has_time = rng.random(3) < 0.6
    action_offset, reward_offset = rng.integers(0, 2, 2).tolist() if has_final else (0, 0)
    history = int(rng.integers(0, 4))
    rows, truth, returns = [], [], []
    for episode in range(rng.integers(1, 6)):
        steps, terminated = int(rng.integers(2, 7)), bool(rng.random() < 0.5)
        x, u, r = rng.integers(-800, 800, (3, steps + 1)) / 8
        own = [{"e": f"run-{episode}", "t": 100 * episode + t, "x": x[t]} for t in range(steps + has_final)]
        for t in range(steps):
            own[t + action_offset]["u"], own[t + reward_offset]["r"] = u[t], r[t]
        # Where the last row has no action, its flag may stand there or on the row before.
        flagged = -2 if has_final and not action_offset and rng.random() < 0.5 else -1
        own[flagged]["done" if terminated else "cut"] = 1
        if terminated and has_id and rng.random() < 0.5:
            own.append({"e": f"run-{episode}", "t": 100 * episode + 50, "x": 1, "u": 1, "r": 1})
        rows += own

        seen = [[x[max(t - back, 0)] for back in range(history or 1)][::-1] for t in range(steps + 1)]
        for t in range(steps if has_final or terminated else steps - 1):
            ended = terminated and t == steps - 1
            truth.append((seen[t], u[t], r[t], None if ended else seen[t + 1]))
        returns.append(r[:steps].sum())

    frame = pd.DataFrame(rows, columns=["e", "t", "x", "u", "r", "done", "cut"])
    if has_time:
        frame = frame.sample(frac=1, random_state=rng)
    elif has_id:
        frame = frame.iloc[np.argsort(frame["t"].to_numpy() % 100, kind="stable")]  # Interleaved.
    options = {"episode": "e" if has_id else None, "time": "t" if has_time else None, "history": history}
    options |= {"action_offset": action_offset, "reward_offset": reward_offset}
    return frame, options | {"terminal": "done", "timeout": "cut"}, truth, returns


def transitions(dataset):
    now, then = (
        each["observation"].reshape(len(dataset), -1).tolist()
        for each in (dataset.observations, dataset.next_observations)
    )
    then = [None if ended else seen for ended, seen in zip(dataset.terminals, then, strict=True)]
    return list(zip(now, dataset.actions[:, 0], dataset.rewards, then, strict=True))


@pytest.mark.parametrize("seed", range(120))
def test_any_layout_gives_back_the_episodes_that_were_written(seed):
    frame, options, truth, returns = random_log(np.random.default_rng(seed))
    dataset = load_counted(saved(frame, KINDS[seed % len(KINDS)]), **options)
    assert transitions(dataset) == truth
    assert dataset.returns.tolist() == returns
    assert dataset.ends.sum() == len(returns)
    assert len(dataset) + sum(dataset.dropped.values()) == dataset.rows == len(frame)


@pytest.mark.parametrize("seed", range(20))
def test_any_layout_survives_conversion(seed):
    frame, options, truth, _ = random_log(np.random.default_rng(seed))
    dataset = load_counted(frame, **options)
    for format, name in ("parquet", "copy.parquet"), ("d4rl", "copy.hdf5"), ("minari", "copy-v0"):
        copy = load(offrl.convert(dataset, name, format=format))
        assert (transitions(copy), copy.fingerprint) == (truth, dataset.fingerprint)


@pytest.mark.parametrize("seed", range(60))
def test_no_transition_crosses_a_gap_a_missing_value_or_a_segment(seed):
    rng = np.random.default_rng(seed)
    times, missing = rng.choice([1, 9], 80, p=[0.9, 0.1]).cumsum(), rng.random(80) < 0.08
    segment, (action_offset, reward_offset) = int(rng.integers(6, 20)), rng.integers(-2, 3, 2).tolist()
    frame = counted(t=times, x=np.where(missing, -999, np.arange(80)), r=np.arange(80))

    runs, since_cut = [[]], 0
    for row in range(80):
        if since_cut == segment or times[row] - times[row - 1] > 1:
            runs, since_cut = [*runs, []], 0
        since_cut += 1
        if missing[row]:
            runs.append([])
        else:
            runs[-1].append(row)
    expected = [
        ([row], (row + action_offset) / 2, row + reward_offset, [row + 1])
        for run in runs
        for row in run
        if {row + 1, row + action_offset, row + reward_offset} <= set(run)
    ]
    offsets = {"action_offset": action_offset, "reward_offset": reward_offset}
    dataset = load_counted(frame, time="t", max_gap=1, segment=segment, na=-999, **offsets)
    assert transitions(dataset) == expected
    assert (dataset.episodes, sum(dataset.dropped.values())) == (sum(map(bool, runs)), 80 - len(expected))
