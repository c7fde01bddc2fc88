import numpy as np

import offrl
from tests import tasks


def test_demo_learns_from_poor_logs_and_leaves_a_working_onnx_file(tmp_path, monkeypatch):
    monkeypatch.setattr("offrl.workflows.demo.STEPS", 6000)
    result = offrl.demo(tmp_path, progress=False)
    assert result.return_after > result.return_before + 500
    observations = offrl.load(result.logs).observations["observation"][:50]
    exported = tasks.run_onnx(result.onnx, observation=observations)
    np.testing.assert_allclose(exported, offrl.load_policy(tmp_path).act(observations), atol=1e-4)
