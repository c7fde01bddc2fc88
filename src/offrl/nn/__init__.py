"""Networks, distributions and their optimiser. Everything here is a pytree, and works on batches."""

from offrl.nn.actors import CategoricalActor, DeterministicActor, GaussianActor, SquashedActor
from offrl.nn.critics import Critics, QFunctions, ValueFunction
from offrl.nn.distributions import Normal
from offrl.nn.initialisers import fan_in_uniform, orthogonal
from offrl.nn.learner import Learner, polyak
from offrl.nn.mlp import MLP, Dropout, NormPlace

__all__ = [
    "MLP",
    "CategoricalActor",
    "Critics",
    "DeterministicActor",
    "Dropout",
    "GaussianActor",
    "Learner",
    "NormPlace",
    "Normal",
    "QFunctions",
    "SquashedActor",
    "ValueFunction",
    "fan_in_uniform",
    "orthogonal",
    "polyak",
]
