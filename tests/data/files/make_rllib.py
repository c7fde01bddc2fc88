"""Write the files in rllib/ with RLlib's own encoders (2.61). Needs `ray[rllib]`, and starts a local Ray.

Episode "a" has 5 steps and terminates; "b" has 4 and is truncated. Their step t observes (x, -x), where
x is t and 100 + t, and earns x / 2. Each is recorded in two fragments, in the order a, b, a, b.
"""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import msgpack
import msgpack_numpy
import numpy as np
import pyarrow.parquet as pq
from ray.data._internal.delegating_block_builder import DelegatingBlockBuilder
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.offline.json_writer import _to_json
from ray.rllib.offline.offline_env_runner import OfflineSingleAgentEnvRunner
from ray.rllib.policy.sample_batch import SampleBatch

FOLDER = Path(__file__).with_name("rllib")


def vector(x):
    return np.array([x, -x], np.float32)


def nested(x):
    return {"position": vector(x), "camera": np.full((2, 2), x, np.uint8)}


def fragments(observe=vector, discrete=True):
    space = gym.spaces.Discrete(4) if discrete else gym.spaces.Box(-2, 2, (1,))
    firsts, seconds = [], []
    for name, start, steps in ("a", 0, 5), ("b", 100, 4):
        episode = SingleAgentEpisode(name, action_space=space)
        episode.add_env_reset(observe(start))
        for t in range(steps):
            if t == 2:
                firsts.append(episode)
                episode = episode.cut(len_lookback_buffer=1)
            episode.add_env_step(
                observe(start + t + 1),
                np.int32(t % 3) if discrete else np.array([t / 8], np.float32),
                (start + t) / 2,
                terminated=name == "a" and t == steps - 1,
                truncated=name == "b" and t == steps - 1,
                extra_model_outputs={"action_logp": np.float32(np.log(1 / (t + 2)))},
            )
        seconds.append(episode)
    return firsts + seconds


def write_parquet(name, rows):
    builder = DelegatingBlockBuilder()  # As `ray.data.from_items` does.
    for row in rows:
        builder.add(row)
    pq.write_table(builder.build(), FOLDER / name)


def write_steps(name, episodes, compress):
    runner = SimpleNamespace(output_compress_columns=compress, _samples=[])
    OfflineSingleAgentEnvRunner._map_episodes_to_data(runner, episodes)
    write_parquet(name, runner._samples)


def write_episodes(name, episodes):
    packed = (msgpack.packb(episode.get_state(), default=msgpack_numpy.encode) for episode in episodes)
    write_parquet(name, ({"item": item} for item in packed))


def write_json(name, episodes, compress, wrap=lambda batch: batch):
    lines = []
    for episode in episodes:
        episode.to_numpy()
        batch = episode.get_sample_batch()
        batch = SampleBatch({**batch, "new_obs": episode.get_observations(slice(1, None))})
        lines.append(_to_json(wrap(batch), compress) + "\n")
    (FOLDER / name).write_text("".join(lines))


write_steps("steps.parquet", fragments(), ["obs", "new_obs"])
write_steps("steps_tensors.parquet", fragments(lambda x: vector(x)[None], discrete=False), [])
write_steps("steps_nested.parquet", fragments(nested), [])
write_episodes("episodes.parquet", fragments())
write_episodes("episodes_nested.parquet", fragments(nested, discrete=False))
write_json("batches.json", fragments(), ["obs", "new_obs"])
write_json("batches_multi_agent.json", fragments(), [], SampleBatch.as_multi_agent)
write_json("batches_nested.json", fragments(nested), ["obs", "new_obs"])
