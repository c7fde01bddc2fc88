import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offrl.data import load, summarise, write_minari
from offrl.errors import InputError
from tests.data.logs import steps, warned

quick = settings(derandomize=True, database=None, deadline=None, max_examples=80)
flag_rows = st.lists(
    st.sampled_from(["", "", "", "terminal", "timeout", "terminal timeout"]), min_size=1, max_size=25
)


def pairs(dataset):
    seen, following = dataset.observations["observation"], dataset.next_observations["observation"]
    return list(zip(seen[:, 0].tolist(), following[:, 0].tolist(), strict=True))


def flagged_steps(flags):
    """A plain first row ensures a transition wherever episodes may have two rows."""
    rows = ["", *flags]
    return steps(
        len(rows),
        terminals=[row for row, flag in enumerate(rows) if "terminal" in flag],
        timeouts=[row for row, flag in enumerate(rows) if "timeout" in flag],
    )


def test_a_clean_log_has_no_warnings():
    assert load(steps(terminals=[4], timeouts=[9])).warnings == ()


def test_one_truncated_step_keeps_its_final_observation():
    dataset = load(steps(1, timeouts=[0], next_observations=[[7.0, 8.0]]))
    assert pairs(dataset) == [(0, 7)]
    assert not dataset.terminals.any()


def test_no_transition_joins_two_episodes():
    dataset = load(steps(6, timeouts=[2, 5], observations=[0, 1, 2, 100, 101, 102]))
    assert pairs(dataset) == [(0, 1), (1, 2), (100, 101), (101, 102)]
    assert dataset.ends.tolist() == [False, True, False, True]


def test_rows_after_the_last_flag_are_an_episode():
    dataset = load(steps(10, terminals=[5]))
    assert (dataset.episodes, dataset.rows, len(dataset)) == (2, 10, 9)
    assert dataset.dropped == {"no next observation": 1}
    assert warned(dataset, "the last row has no end flag")


def test_returns_count_the_rewards_of_dropped_rows():
    dataset = load(steps(12, timeouts=[3, 7, 11], rewards=np.repeat([1, 10, 100], 4)))
    assert dataset.returns.tolist() == [4, 40, 400]


def test_without_terminal_flags_every_end_is_a_timeout():
    dataset = load(steps(terminals=None, timeouts=[4, 9]))
    assert (dataset.episodes, dataset.terminals.sum()) == (2, 0)
    assert warned(dataset, "no 'terminals'")


def test_a_terminal_beats_a_timeout_and_is_followed_by_itself():
    dataset = load(steps(3, terminals=[2], timeouts=[2]))
    assert dataset.terminals.tolist() == [False, False, True]
    assert pairs(dataset)[-1] == (2, 2)


def test_one_row_episodes_are_counted():
    dataset = load(steps(4, timeouts=[0, 2, 3]))
    assert (dataset.episodes, pairs(dataset)) == (3, [(1, 2)])
    assert warned(dataset, "2 episodes of only one row")
    assert summarise(dataset)["min_length"] == 0


def test_a_jump_in_stored_observations_ends_an_episode():
    dataset = load(steps(4, timeouts=[3], observations=[0, 1, 10, 11], next_observations=[1, 2, 11, 12]))
    assert dataset.ends.tolist() == [False, True, False, True]
    assert not dataset.terminals.any()
    assert warned(dataset, "first at row 1")


def test_next_observations_logged_after_a_reset_are_doubted():
    dataset = load(steps(4, timeouts=[1, 3], observations=[0, 1, 10, 11], next_observations=[1, 10, 11, 20]))
    assert warned(dataset, "after a reset")


def test_segments_count_from_each_episode_start():
    arrays = steps(10, terminals=[1], timeouts=None)
    assert warned(load(arrays), "--segment")
    dataset = load(arrays, segment=4)
    assert [seen for seen, _ in pairs(dataset)] == [0, 1, 2, 3, 4, 6, 7, 8]
    assert (dataset.episodes, dataset.warnings) == (3, ())


def test_a_log_with_no_transition_is_refused():
    with pytest.raises(InputError, match="none of the 2 rows gives a transition"):
        load(steps(2, timeouts=[0, 1]))


@quick
@given(flag_rows, st.none() | st.integers(2, 6))
def test_cutting_matches_a_walk_through_the_rows(flags, segment):
    arrays = flagged_steps(flags)
    rows = len(arrays["rewards"])
    expected, returns, position = [], [], 0
    for row in range(rows):
        if position == 0:
            returns.append(0)
        returns[-1] += arrays["rewards"][row]
        position += 1
        if arrays["terminals"][row]:
            expected.append((row, row))
            position = 0
        elif arrays["timeouts"][row] or position == segment or row == rows - 1:
            position = 0
        else:
            expected.append((row, row + 1))

    dataset = load(arrays, segment=segment)
    assert pairs(dataset) == expected
    assert dataset.returns.tolist() == returns
    assert dataset.rows == len(dataset) + sum(dataset.dropped.values()) == rows
    seen, following = np.array(expected).T
    assert dataset.ends.tolist() == [*(following[:-1] != seen[1:]), True]


@quick
@given(flag_rows, st.none() | st.integers(2, 6))
def test_as_d4rl_gives_the_transitions_of_qlearning_dataset(flags, limit):
    arrays = flagged_steps(flags)
    arrays["next_observations"] = arrays["observations"] + 0.5
    if limit is not None:
        del arrays["timeouts"]
    expected, step = [], 0
    for row in range(len(arrays["rewards"]) - 1):
        if arrays["timeouts"][row] if limit is None else step == limit - 1:
            step = 0
            continue
        if arrays["terminals"][row]:
            step = 0
        expected.append(row)
        step += 1

    dataset = load(arrays, as_d4rl=True, segment=limit)
    assert pairs(dataset) == [(row, row + 1) for row in expected]
    assert dataset.terminals.tolist() == arrays["terminals"][expected].tolist()
    assert dataset.rows == len(dataset) + sum(dataset.dropped.values())
    assert dataset.ends[dataset.terminals].all()
    assert (np.diff(expected)[~dataset.ends[:-1]] == 1).all()


@settings(quick, max_examples=20)
@given(flags=flag_rows, as_d4rl=st.booleans())
def test_transitions_survive_a_round_trip_through_minari(tmp_path_factory, flags, as_d4rl):
    dataset, folder = load(flagged_steps(flags), as_d4rl=as_d4rl), tmp_path_factory.mktemp("set")
    write_minari(dataset, folder, dataset_id="set-v0")
    again = load(folder)
    assert (again.fingerprint, again.spec) == (dataset.fingerprint, dataset.spec)
    assert again.ends.tolist() == dataset.ends.tolist()
