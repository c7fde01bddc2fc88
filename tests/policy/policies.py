"""Policies small enough to work out by hand."""

import numpy as np

from offrl.policy import Network, ObservationScaler, Policy
from offrl.policy.network import Linear
from offrl.spec import Continuous, Discrete, Part, Spec

HEATER = Continuous((0.0,), (100.0,), ("heater",))


def constant(head, outputs=(0,), *, std=None, noise_clip=None, action=HEATER):
    """Whatever its two observations are, the last layer gives `outputs`."""

    def layer(bias):
        return Linear(np.zeros((2, len(bias)), np.float32), np.float32(bias))

    action = Discrete(len(outputs), start=-1) if head == "categorical" else action
    spec = Spec((Part((), (2,), names=("temp", "level")),), action)
    network = Network((layer(outputs),), head, None if std is None else layer([np.log(std)]), noise_clip)
    return Policy(ObservationScaler.identity(spec), network)
