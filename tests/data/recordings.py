"""RLlib's recordings: those that it wrote itself, and a writer for variations on them."""

import base64
import json
import pickle
from pathlib import Path

import lz4.frame
import numpy as np

RECORDED = Path(__file__).with_name("files") / "rllib"


def pack(value, protocol=5):
    return packed_bytes(pickle.dumps(value, protocol))


def packed_bytes(content):
    return base64.b64encode(lz4.frame.compress(content)).decode()


def batch(steps, episode=7, **changes):
    """Step t observes (t, -t). A change of None leaves that column out."""
    t = np.array(steps)
    columns = {
        "type": "SampleBatch",
        "eps_id": [episode] * len(t),
        "t": t,
        "obs": np.stack([t, -t], axis=1),
        "new_obs": np.stack([t + 1, -t - 1], axis=1),
        "actions": t % 2,
        "rewards": t / 2,
        "terminateds": t < 0,
        "truncateds": t < 0,
    }
    return {name: column for name, column in (columns | changes).items() if column is not None}


def write_batches(path, *batches):
    path.write_text("".join(json.dumps(each, default=np.ndarray.tolist) + "\n" for each in batches))
    return path
