"""What an agent is: an immutable record of settings, with pure methods over a state pytree."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from offrl.algorithms import pace
from offrl.algorithms.adoption import Predecessor
from offrl.algorithms.record import Settings
from offrl.algorithms.tuning import Choice, Choices, SurveyedLogs
from offrl.batch import DRAW_WEIGHT, Batch, Clock, Metrics, Needs, RewardRule, RewardScaling
from offrl.data import Dataset
from offrl.errors import InputError
from offrl.nn import MLP, Critics, NormPlace, QFunctions
from offrl.nn.initialisers import Initialiser
from offrl.nn.learner import Descent, Optimiser
from offrl.nn.own import OwnNetwork, Role
from offrl.options.fields import nearest, setting
from offrl.policy import Network
from offrl.rewards import RewardScaler
from offrl.spec import Continuous, Spec
from offrl.storage import Arrays
from offrl.survey import ScaledLogs, discount_for, episode_weights


class Agent(Settings):
    """The settings that every agent has, and the methods that the trainer calls."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    preset_steps: ClassVar[Mapping[str, int]] = {}
    """The updates that a preset makes on logs when `--steps` is left out."""
    suits: ClassVar[tuple[type, ...]] = (Continuous,)
    advice: ClassVar[str] = "Train for longer, and compare with bc."
    """What to change when a run ends below its logs."""

    from_logs: bool = setting(
        True,
        "With logs: they and the run's length decide the settings that you leave. false: the defaults.",
    )
    episode_share: float | None = setting(
        None,
        "Better logged episodes are drawn more often, until in effect this share of the steps is left.",
        above=0,
        at_most=1,
    )
    batch_size: int = setting(256, "Transitions in each update.", at_least=1)
    hidden: tuple[int, ...] = setting((256, 256), "Widths of the hidden layers.", at_least=1, inherited=True)
    schedule_steps: int | None = setting(
        None, "Steps over which schedules run. None: the first --steps.", at_least=1, traced=True, fitted=True
    )
    final_rate: float = setting(
        0.0, "The share of a decaying rate that is left after schedule_steps.", at_least=0, at_most=1
    )
    observation_scaling: Literal["standard", "raw"] = setting(
        "standard",
        "standard: (s - mean) / (std + std_offset), by the logs. Without logs, always raw.",
        inherited=True,
    )
    std_offset: float = setting(
        0.0, "Above 0, scaling depends on the observations' units.", at_least=0, inherited=True
    )
    precision: Literal["float32", "tensorfloat32", "bfloat16"] = setting(
        "float32",
        "Of the hidden layers' products in an update. The coarser two are for accelerators.",
        inherited=True,
    )

    optimiser: Optimiser = setting("adam", "Of every network. sgd has a momentum of 0.9.", inherited=True)
    weight_decay: float | None = setting(
        None, "Each step shrinks weights by this times the learning rate, as in AdamW.", at_least=0
    )
    max_gradient_norm: float | None = setting(
        None, "A network's gradient is first scaled down to this length.", above=0
    )

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A recipe is complete as it stands. A preset with steps of its own only sets the pace.
        cls.presets = {
            name: settings if name in cls.preset_steps else {"from_logs": False, **settings}
            for name, settings in {"published": {}, **cls.presets}.items()
        }

    def init(self, rng: np.random.Generator, spec: Spec) -> Any:
        """The state before training: a pytree of arrays."""
        raise NotImplementedError

    def update(self, state: Any, batch: Batch, key: Array, clock: Clock) -> tuple[Any, Metrics]:
        """One gradient step. It is compiled, so it must be pure."""
        raise NotImplementedError

    def policy(self, state: Any) -> Network:
        raise NotImplementedError

    def own_network(self, role: Role, inputs: int, key: Array) -> Callable[[Array], Array] | None:
        """An Equinox module from one vector to another, in place of the hidden layers. None keeps them.

        A linear output layer is added to it.
        """
        return None

    def body(
        self, rng: np.random.Generator, role: Role, sizes: Sequence[int], init: Initialiser, **options: Any
    ) -> MLP:
        """An `MLP` of these sizes and options, or the user's own network with its output layer."""
        if (own := self.own_layer(rng, role, sizes[0])) is None:
            return MLP(rng, sizes, init, **options)
        encoder = (*options.get("encoder", ()), own)
        return MLP(rng, (own.outputs, sizes[-1]), options.get("output_init") or init, encoder=encoder)

    def own_layer(self, rng: np.random.Generator, role: Role, inputs: int) -> OwnNetwork | None:
        key: Any = rng.spawn(1)[0].integers(2**32, size=2, dtype=np.uint32)  # It leaves `rng` as it was.
        network = self.own_network(role, inputs, key)
        return None if network is None else OwnNetwork(network, inputs)

    def q_values(self, state: Any, observation: Any, action: Any) -> Array:
        """Q(s, a) for each row, in the scaled units of a `Batch`."""
        raise InputError(f"{type(self).__name__} learns no Q-values. Train an agent such as iql or cql.")

    @property
    def descent(self) -> Descent:
        """A user's class may declare one of these names anew, for a use of its own."""
        ours = (name for name in Descent._fields if self.declared[name].doc == Agent.declared[name].doc)
        return Descent(**{name: getattr(self, name) for name in ours})

    def needs(self) -> Needs:
        """What its batches must hold."""
        return Needs(
            std_offset=self.std_offset if self.observation_scaling == "standard" else None,
            columns=(DRAW_WEIGHT,) if (self.episode_share or 1) < 1 else (),
        )

    def prepare(self, state: Any, data: Dataset) -> Any:
        """The state with whatever is fitted to the logs before the first update."""
        return state

    def annotate(self, state: Any, data: Dataset) -> Arrays:
        """Each of `needs().columns`, with a row for each transition. It is called again on resuming."""
        return {DRAW_WEIGHT: episode_weights(ScaledLogs(data), self.episode_share or 1)}

    def steps_for(self, data: Dataset) -> int:
        """The updates to make on logs when `--steps` is left out."""
        return self.schedule_steps or (pace.steps_for(data) if self.from_logs else pace.PUBLISHED_STEPS)

    def tuned_to(self, data: Dataset, overriding: Iterable[Choice] = ()) -> tuple[Self, list[Choice]]:
        """The agent with the settings that the user left taken from the logs, and what it took and why."""
        gamma = self.settings["gamma"] if "gamma" in self.given else discount_for(data)
        rule = self.needs().rewards
        logs = SurveyedLogs(data, self.steps_for(data), gamma, lambda: RewardScaler.fit(rule, data).scale)
        left, made = self.declared.keys() - self.given, list[Choice]()
        for settings, reason in reversed([*self.choices(logs), *overriding] if self.from_logs else []):
            if taken := {name: value for name, value in settings.items() if name in left}:
                made.insert(0, Choice(taken, reason))
                left -= taken.keys()
        return self.replace(**{name: value for each in made for name, value in each.settings.items()}), made

    def choices(self, logs: SurveyedLogs) -> Choices:
        """Values that suit the logs. A later one wins, and those that it lacks or the user chose are left."""
        yield from ()

    def pace_choices(self, logs: SurveyedLogs) -> Choices:
        yield from pace.for_run(logs, self.hidden if "hidden" in self.given else None)

    def rate_share(self, clock: Clock) -> Array:
        """What is left of a learning rate that falls on a cosine."""
        return self.final_rate + (1 - self.final_rate) * (1 + jnp.cos(jnp.pi * clock.progress)) / 2

    def suited_to(self, spec: Spec) -> Self:
        """The agent with the defaults that suit these observations."""
        return self

    def settled_for(self, spec: Spec) -> Self:
        """The agent with the `fitted` settings filled in that follow from the observations."""
        return self

    def fitted_to(self, rewards: Callable[[], np.ndarray]) -> Self:
        """The agent with its `fitted` settings filled in from a sample of scaled rewards."""
        return self

    @property
    def discount(self) -> float:
        return 1.0

    @property
    def is_clone(self) -> bool:
        """Whether it only imitates the logs."""
        return False

    def target_bonus(self, spec: Spec) -> float:
        """About the most that a step adds to, or takes from, the critics' target beside its reward."""
        return 0.0

    def prefers(self, state: Any, observation: Array, action: Array, other: Array) -> Array:
        """For each row, whether it means `action` rather than the logged `other`, as far as is known."""
        return jnp.full(len(observation), not self.is_clone)

    def period(self, online: bool) -> int:
        """Updates in each cycle. `clock.actor_turn` is true for the last of them."""
        return 1

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """The agent with one of its presets, and any changes to it."""
        return cls(**{**cls.preset_settings(name), **changes})

    @classmethod
    def preset_settings(cls, name: str) -> Mapping[str, Any]:
        if name not in cls.presets:
            known = ", ".join(cls.presets) or "none"
            raise InputError(
                f"{cls.__name__} has no preset '{name}'.{nearest(name, cls.presets)} Its presets: {known}."
            )
        return cls.presets[name]


class ActorAgent(Agent):
    """An agent whose state has the field `actor`."""

    actor_lr: float = setting(3e-4, "The actor's learning rate.", at_least=0)
    actor_schedule: Literal["constant", "cosine"] = setting(
        "constant", "Whether the actor's rate decays over schedule_steps. Online it is constant."
    )

    def policy(self, state: Any) -> Network:
        return state.actor.network.export()

    def actor_rate(self, clock: Clock) -> float | Array:
        if self.actor_schedule == "constant" or clock.online:
            return self.actor_lr
        return self.actor_lr * self.rate_share(clock)

    def actor_body(
        self, rng: np.random.Generator, spec: Spec, init: Initialiser, output_init: Initialiser | None = None
    ) -> MLP:
        sizes = (spec.features, *self.hidden, spec.action.width)
        return self.body(rng, "actor", sizes, init, output_init=output_init, images=spec.images)


class OnlineAgent(Agent):
    """An agent that learns from rewards, and so can go on learning online."""

    gamma: float = setting(0.99, "The discount.", at_least=0, at_most=1, inherited=True)
    n_step: int = setting(1, "Rewards that a target sums before it bootstraps.", at_least=1, at_most=100)
    reward_scaling: RewardScaling = setting(
        "standard",
        "deviation: divide by the logs' standard deviation. standard: also measure values from their mean. "
        "return-range: make the logged returns span 1,000. Without logs, always raw.",
        inherited=True,
    )
    reward_clip: float | None = setting(
        None, "First limit each reward to plus or minus this.", above=0, inherited=True
    )
    reward_shift: float = setting(0.0, "Added to each reward before it is scaled.", inherited=True)
    reward_scale: float = setting(1.0, "Multiplies each reward after it is scaled.", above=0, inherited=True)
    updates_per_step: float = setting(
        1.0, "Online: updates for each decision. It may be a fraction.", above=0
    )
    warmup_steps: int | None = setting(
        None,
        "Online: decisions before the first update, which are random unless fine-tuning. "
        "None: 1,000, or 0 when there are logs to replay.",
        at_least=0,
        traced=True,
        fitted=True,
    )
    replay_capacity: int = setting(
        1_000_000, "Online: the most that the buffer holds.", at_least=1, traced=True
    )
    replay_seed: int = setting(
        0, "Online: logged transitions that the buffer starts with.", at_least=0, traced=True
    )
    offline_fraction: float | None = setting(
        None,
        "Online: the share of each batch that comes from the logs. None: logs and buffer are one pool.",
        at_least=0,
        at_most=1,
    )

    @property
    def discount(self) -> float:
        return self.gamma

    def needs(self) -> Needs:
        rule = RewardRule(
            self.reward_scaling, self.gamma, self.reward_clip, self.reward_shift, self.reward_scale
        )
        return super().needs()._replace(n_step=self.n_step, rewards=rule)

    def adopt(self, state: Any, parent: Predecessor) -> Any:
        """A fresh state, with the networks of another run that fit it."""
        return parent.give_what_fits(parent.give_actor(state), self.settings)

    def without_logs(self, spec: Spec) -> Self:
        """The agent as it learns online from scratch, with no statistics to scale by."""
        return self.replace(observation_scaling="raw", reward_scaling="raw")

    def go_online(self, state: Any) -> Any:
        """The state with which acting starts."""
        return state

    def explore(self, state: Any, observation: Array, noise: Array) -> Array:
        """Actions in [-1, 1], or a score for each discrete one, given standard normal noise of that shape."""
        raise NotImplementedError

    def random_share(self, step: int) -> float:
        """How often a uniformly random action replaces that of `explore`, after `step` decisions."""
        return 0.0


class ActorCritic(OnlineAgent, ActorAgent):
    """An agent for continuous actions, whose state has the fields `actor` and `critics`."""

    tau: float = setting(0.005, "How far the targets move towards the live networks.", at_least=0, at_most=1)
    critic_lr: float = setting(3e-4, "The critics' learning rate.", at_least=0)
    critics: int = setting(2, "How many Q networks there are.", at_least=1, inherited=True)
    critic_hidden: tuple[int, ...] | None = setting(
        None, "Their widths. None: as hidden.", at_least=1, inherited=True
    )
    critic_norm: NormPlace = setting("none", "Where they have LayerNorm.", inherited=True)

    def explore(self, state: Any, observation: Array, noise: Array) -> Array:
        return state.actor.network.explore(observation, noise)

    def prefers(self, state: Any, observation: Array, action: Array, other: Array) -> Array:
        if not isinstance(state.critics, Critics):
            return super().prefers(state, observation, action, other)
        return self.q_values(state, observation, action) > self.q_values(state, observation, other)

    def q_values(self, state: Any, observation: Any, action: Any) -> Array:
        if not isinstance(state.critics, Critics):
            return super().q_values(state, observation, action)
        return state.critics.live(observation, action).min(axis=0)

    def init_critics(
        self, rng: np.random.Generator, spec: Spec, init: Initialiser, output_init: Initialiser | None = None
    ) -> Critics:
        return Critics.of(QFunctions(self.critic_bodies(rng, spec, init, output_init)))

    def critic_bodies(
        self,
        rng: np.random.Generator,
        spec: Spec,
        init: Initialiser,
        output_init: Initialiser | None = None,
        **options: Any,
    ) -> tuple[MLP, ...]:
        sizes = (spec.features + spec.action.width, *(self.critic_hidden or self.hidden), 1)
        options |= {"output_init": output_init, "norm": self.critic_norm, "images": spec.images}
        return tuple(self.body(rng, "critic", sizes, init, **options) for _ in range(self.critics))
