"""An ONNX file as a plant would run it, with onnxruntime alone."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import onnxruntime
from plants import Control, Plant


def deployed(path: Path, plant: Plant) -> Control:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, seen = onnxruntime.InferenceSession(path, options), list[np.ndarray]()
    shapes = {each.name: each.shape for each in session.get_inputs()}
    history = shapes["observation"][1] if len(shapes["observation"]) == 3 else 0
    # The file counts only the values that were logged. The plant counts all that it has.
    labels = json.loads(session.get_modelmeta().custom_metadata_map["spec"])["mixed"]["labels"][1]
    settings = np.array([plant.labels.index(each) for each in labels or plant.labels], np.float32)

    def control(readings: np.ndarray, previous: np.ndarray, held: np.ndarray) -> np.ndarray:
        seen[:] = [*(seen or [readings] * history), readings][-max(history, 1) :]
        inputs = {
            "observation": np.stack(seen, axis=1) if history else readings,
            "previous_action": np.float32([previous[:, 0], settings.searchsorted(previous[:, 1])]).T,
            "steps_held": held,
        }
        amount, index = session.run(["action"], {name: inputs[name] for name in shapes})[0].T
        return np.column_stack([amount, settings[index.astype(int)]])

    return control
