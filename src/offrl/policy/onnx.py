"""Translates any policy into an ONNX graph that works in the user's units."""

from __future__ import annotations

import json
from typing import Any, assert_never

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from offrl.policy.network import NORM_EPSILON, Layer, LayerNorm, Linear, Relu
from offrl.policy.policy import Policy
from offrl.policy.scaling import FEATURE_LIMIT, ActionScaler, ObservationScaler
from offrl.spec import Continuous, Discrete

OPSET = 17  # The first with LayerNormalization. Runtimes lag behind the newest.
IR_VERSION = 8


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray | np.generic, **attributes: Any) -> str:
        """Append a node, storing arrays among its inputs as constants, and return its output's name."""
        output = f"offrl/{len(self.nodes)}"
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"offrl/constant/{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def to_onnx(policy: Policy) -> onnx.ModelProto:
    graph, spec = _Graph(), policy.spec
    x = _scale_observation(graph, policy.scaler)
    for layer in policy.network.layers:
        x = _apply(graph, layer, x)
    output = _choose_action(graph, spec.action, x)
    inputs = [
        helper.make_tensor_value_info(
            part.name, helper.np_dtype_to_tensor_dtype(np.dtype(part.dtype)), ["batch", *part.shape]
        )
        for part in spec.parts
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="offrl",
    )
    helper.set_model_props(model, _metadata(policy))
    onnx.checker.check_model(model, full_check=True)
    return model


def _scale_observation(graph: _Graph, scaler: ObservationScaler) -> str:
    flat = [
        graph.add("Reshape", graph.add("Cast", part.name, to=TensorProto.FLOAT), np.array([-1, part.size]))
        for part in scaler.spec.parts
    ]
    joined = graph.add("Concat", *flat, axis=1)
    scaled = graph.add("Mul", graph.add("Sub", joined, scaler.mean), scaler.gain)
    scaled = graph.add("Clip", scaled, np.float32(-FEATURE_LIMIT), np.float32(FEATURE_LIMIT))
    columns, labels = scaler.one_hot
    if not len(columns):
        return scaled
    matches = graph.add("Equal", graph.add("Gather", joined, columns, axis=1), labels)
    one_hot = graph.add("Cast", matches, to=TensorProto.FLOAT)
    return graph.add("Concat", graph.add("Gather", scaled, scaler.numeric, axis=1), one_hot, axis=1)


def _apply(graph: _Graph, layer: Layer, x: str) -> str:
    match layer:
        case Linear():
            return graph.add("Gemm", x, layer.weight, layer.bias)
        case LayerNorm():
            return graph.add("LayerNormalization", x, layer.scale, layer.offset, epsilon=NORM_EPSILON)
        case Relu():
            return graph.add("Relu", x)
    assert_never(layer)


def _choose_action(graph: _Graph, action: Continuous | Discrete, outputs: str) -> onnx.ValueInfoProto:
    if isinstance(action, Discrete):
        graph.add("Add", graph.add("ArgMax", outputs, axis=1, keepdims=0), np.int64(action.start))
        declared = helper.make_tensor_value_info("action", TensorProto.INT64, ["batch"])
    else:
        scaler = ActionScaler(action)
        unbounded = graph.add(
            "Add", graph.add("Mul", graph.add("Tanh", outputs), scaler.radius), scaler.centre
        )
        graph.add("Min", graph.add("Max", unbounded, scaler.low), scaler.high)
        declared = helper.make_tensor_value_info("action", TensorProto.FLOAT, ["batch", action.size])
    graph.nodes[-1].output[0] = declared.name
    return declared


def _metadata(policy: Policy) -> dict[str, str]:
    text = {key: str(policy.about[key]) for key in ("agent", "fingerprint") if policy.about.get(key)}
    return text | {"spec": json.dumps(policy.spec.to_json())}
