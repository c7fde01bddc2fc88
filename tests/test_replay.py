"""What batches hold, for logs and for a buffer that fills while acting."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offrl
from offrl.envs.collector import Step
from offrl.replay import Priorities
from offrl.replay.layout import padding
from offrl.replay.priorities import importance_weights, priorities_from
from offrl.spec import Discrete, Part, Spec
from offrl.training import frame_store
from offrl.training.buffer import Buffer
from offrl.training.checkpoint import Checkpoint, Recipe
from offrl.training.lanes import admit
from offrl.training.preparation import Preparation
from tests.reference import assert_close, cases

VECTORS = Spec((Part((), (1,)),), Discrete(2))
STACKS = Spec((Part((), (4, 8, 8), "uint8"),), Discrete(2))
GAMMA = 0.5


def observation(spec, episode_start, time):
    """The time itself, or the last four frames, each filled with its time."""
    if spec == VECTORS:
        return np.float32([time])
    times = np.maximum(np.arange(time - 3, time + 1), episode_start)
    return np.broadcast_to(np.uint8(times % 256)[:, None, None], (4, 8, 8))


def transitions(spec, lengths, first=0):
    """Each one's reward is its time. Episodes of an even length terminate, and the others time out."""
    start = first
    for length in lengths:
        for time in range(start, start + length):
            end = time == start + length - 1
            now, then = (observation(spec, start, t) for t in (time, time + 1))
            yield now, time, then, end and length % 2 == 0, end
        start += length + 1


def dataset(spec, lengths):
    now, rewards, then, terminals, ends = map(np.array, zip(*transitions(spec, lengths), strict=True))
    arrays = {"observations": now, "next_observations": then, "rewards": np.float32(rewards)}
    flags = {"terminals": terminals, "timeouts": ends & ~terminals}
    return offrl.load(arrays | flags | {"actions": np.arange(len(now)) % 2}, discrete=True)


@jax.jit
def store(replay, priorities, new):
    replay = replay.store(new)
    return replay, priorities and admit(priorities, replay, new)


class Filling:
    def __init__(self, spec, room, data=None, envs=1, **changes):
        raw = {"observation_scaling": "raw", "reward_scaling": "raw"}
        self.agent, self.data = offrl.DQN(updates_per_step=1, **raw, **changes), data
        recipe = Recipe("dqn", 0, self.agent.settings, None, None, None, online=True, envs=envs)
        start = Checkpoint(recipe, Preparation.fit(self.agent.needs(), spec, data), 0, {})
        self.buffer = Buffer(self.agent, start, data, room)
        self.replay, self.priorities = self.buffer.build(start, data), self.buffer.priorities(start)

    def add(self, *streams):
        for row in zip(*streams, strict=False):
            now, rewards, then, terminals, ends = map(np.array, zip(*row, strict=True))
            actions, real = np.zeros(len(row), int), np.ones(len(row), bool)
            step = Step({"observation": now}, actions, rewards, {"observation": then}, terminals, ends, real)
            self.replay, self.priorities = store(self.replay, self.priorities, self.buffer.arrivals([step]))
        return self

    def batch(self, size=500):
        return jax.device_get(_batch(self.replay, self.priorities, size))


@jax.jit(static_argnums=2)
def _batch(replay, priorities, size):
    key = jax.random.key(0)
    return replay.batch(priorities.draw(key, size)[0] if priorities else replay.draw(key, size), GAMMA)


def windows(rows, n_step):
    """By its time, what a plain loop makes of each transition: s, R, s', the discount and m."""
    found = {}
    for first, (now, time, *_) in enumerate(rows):
        total = 0
        for k, (_, reward, then, terminal, end) in enumerate(rows[first : first + n_step]):
            total += GAMMA**k * reward
            found[time] = (now, total, then, GAMMA ** (k + 1), not terminal)
            if end:
                break
    return found


def times_in(batch, spec, expected):
    """Checks every row of the batch against `expected`."""
    gain = 1 if spec == VECTORS else 255
    times = np.rint(gain * batch.observation[:, -1]).astype(int).tolist()
    now, reward, then, discount, continues = map(np.array, zip(*map(expected.get, times), strict=True))
    assert_close(gain * batch.observation, now.reshape(len(now), -1))
    assert_close(gain * batch.next_observation, then.reshape(len(now), -1))
    assert_close([batch.reward, batch.discount, batch.continues], np.float32([reward, discount, continues]))
    return set(times)


@pytest.mark.parametrize(
    ("offline_fraction", "shares"),
    [(None, [0.2] * 5), (0.5, [1 / 6] * 3 + [0.25] * 2), (0, [0, 0, 0, 0.5, 0.5]), (1, [1 / 3] * 3 + [0, 0])],
)
def test_rows_are_drawn_in_the_stated_shares(offline_fraction, shares):
    filling = Filling(VECTORS, 5, dataset(VECTORS, [3]), offline_fraction=offline_fraction, batch_size=12_000)
    rewards = filling.add(transitions(VECTORS, [2], first=3)).batch(12_000).reward
    np.testing.assert_allclose([np.mean(rewards == row) for row in range(5)], shares, atol=0.015)
    if offline_fraction is not None:
        assert np.mean(rewards < 3) == offline_fraction


@pytest.mark.parametrize("spec", [VECTORS, STACKS], ids=["vectors", "frames"])
def test_windows_in_logs_stop_at_each_episodes_end(spec):
    lengths = [1, 2, 7, 3, 6]
    expected = windows(list(transitions(spec, lengths)), 3)
    assert times_in(Filling(spec, 0, dataset(spec, lengths), n_step=3).batch(), spec, expected) == set(
        expected
    )


@pytest.mark.parametrize("spec", [VECTORS, STACKS], ids=["vectors", "frames"])
@pytest.mark.parametrize("prioritised", [False, True])
@settings(max_examples=15, deadline=None, derandomize=True)
@given(lengths=st.lists(st.integers(1, 9), min_size=1, max_size=10))
def test_a_ring_replays_just_its_latest_rows_each_within_its_own_episode(spec, prioritised, lengths):
    streams = [list(transitions(spec, lengths)), list(transitions(spec, lengths[::-1], first=128))]
    filling = Filling(spec, 14, envs=2, n_step=3, prioritised=prioritised).add(*streams)
    expected = windows(streams[0], 3) | windows(streams[1], 3)
    assert times_in(filling.batch(), spec, expected) == {row[1] for rows in streams for row in rows[-7:]}


@pytest.mark.parametrize("prioritised", [False, True])
def test_rows_whose_frames_were_overwritten_are_never_drawn(prioritised, monkeypatch):
    monkeypatch.setattr(frame_store, "SPARE_BYTES", 0)
    rows = list(transitions(STACKS, [1] * 100))  # Each brings two frames.
    filling = Filling(STACKS, 60, n_step=3, prioritised=prioritised).add(rows)
    drawn = times_in(filling.batch(), STACKS, windows(rows, 3))
    assert 30 < len(drawn) < 60
    assert drawn == {row[1] for row in rows[-len(drawn) :]}


def test_each_frame_is_stored_once_as_bytes():
    frames = Filling(STACKS, 0, dataset(STACKS, [20, 9])).replay.frames
    assert (frames.logged, frames.pixels.shape[1], frames.pixels.dtype) == (21 + 10, 64, np.uint8)
    assert not frames.pixels[21 + 10 :].any()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 10**8), st.integers(4, 10**5))
def test_padding_is_small_and_nearby_lengths_share_one(rows, size):
    length = rows + padding(rows, size)
    assert rows <= length <= max(1.25 * rows, 2**24 / size + 1)
    assert all(each + padding(each, size) == length for each in (length, (rows + length) // 2))


def test_a_million_atari_frames_take_under_seven_and_a_half_gigabytes():
    atari = Spec((Part((), (4, 84, 84), "uint8"),), Discrete(18))
    assert 7.056e9 < frame_store.ring_size(atari, 10**6, 4) * 84 * 84 < 7.4e9


@pytest.mark.parametrize("rows", [1, 5, 32, 33, 1500])
def test_rows_are_drawn_in_proportion_to_their_priorities(rows):
    rng, draws = np.random.default_rng(rows), 200_000
    wanted = np.float32(rng.exponential(size=rows) * (np.arange(rows) % 3 != 1))
    priorities = Priorities.of(rows, rows, {}).set(np.arange(rows), wanted)
    positions, probabilities = jax.device_get(priorities.draw(jax.random.key(0), draws))
    shares = wanted / wanted.sum(dtype=np.float64)
    assert_close(probabilities, shares[positions])
    errors = np.abs(np.bincount(positions, minlength=rows) - draws * shares)
    assert (errors <= 5 * np.sqrt(draws * shares) + (shares > 0)).all()


def test_a_new_row_gets_the_largest_priority_so_far():
    filling = Filling(VECTORS, 4, dataset(VECTORS, [2]), prioritised=True)
    filling.priorities = filling.priorities.set(np.array([0]), np.float32([7])).set(np.array([0]), np.ones(1))
    filling.add(transitions(VECTORS, [1], first=3))
    assert filling.priorities.levels[0].ravel()[:4].tolist() == [1, 1, 7, 0]


def test_weights_and_new_priorities_match_the_reference():
    for inputs, expected, _ in cases("prioritised_weights"):
        assert_close(importance_weights(inputs.sampling_probabilities), expected.importance_weights)
        assert_close(priorities_from(inputs.per_sample_loss), expected.new_priorities)
