"""The commands that train agents."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import offrl
from offrl.cli import flags, render
from offrl.cli.app import example
from offrl.cli.output import reporting
from offrl.cli.table_flags import TableFlags, with_table_flags


@example("agents", "agents td3bc")
def agents(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None, as_json: flags.Json = False
) -> None:
    """List the agents, or one agent's settings and presets."""
    with reporting(as_json, render.agent if name else render.agents) as result:
        result |= offrl.agents(name)[0] if name else {"agents": offrl.agents()}


@example(
    "train iql,td3bc logs.hdf5 --env Pendulum-v1 --steps 20000 --set td3bc.alpha=40 --out runs/first",
    "train sac --env Pendulum-v1 --steps 20000 --out runs/online",
    "train dqn --env Breakout --env-preset minatar --aux mico --steps 200000 --out runs/breakout",
)
@with_table_flags
def train(
    agent: Annotated[str, Argument(metavar="AGENT[,AGENT...]", help="See `offrl agents`, or module:Class.")],
    data: Annotated[
        list[str] | None, Argument(metavar="[DATA...]", help="Without logs, it learns online.")
    ] = None,
    *,
    steps: Annotated[int, Option(metavar="N", help="Updates, or decisions if online. More extends a run.")],
    out: flags.RunOut,
    env: Annotated[
        str | None, Option(metavar="ID", help="A Gymnasium environment. With DATA, it only evaluates.")
    ] = None,
    seed: flags.Seed = 0,
    preset: flags.Preset = None,
    settings: flags.Settings = None,
    aux: flags.Aux = None,
    env_preset: flags.EnvPreset = None,
    envs: flags.Envs = 1,
    eval_every: flags.EvalEvery = None,
    eval_episodes: flags.EvalEpisodes = 10,
    eval_sample: flags.EvalSample = False,
    patience: flags.Patience = None,
    checkpoint_every: flags.CheckpointEvery = None,
    table: TableFlags,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Train one agent or several, on logs or online."""
    with reporting(as_json, render.train) as result:
        run = offrl.train(
            agent,
            offrl.load(data, **table()) if data else None,
            steps=steps,
            out=out,
            env=env,
            seed=seed,
            preset=preset,
            settings=flags.read_settings(settings),
            aux=aux,
            env_preset=env_preset,
            envs=envs,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            eval_sample=eval_sample,
            patience=patience,
            checkpoint_every=checkpoint_every,
            force=force,
        )
        result["trials"] = _trials(run)


@example("finetune runs/first --env Pendulum-v1 --steps 20000 --out runs/tuned")
def finetune(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or the folder of one trial.")],
    *,
    env: flags.Env,
    steps: Annotated[int, Option(metavar="N", help="Decisions in all. More extends a run.")],
    out: flags.RunOut,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Hand the actor and critics to this one.")
    ] = None,
    data: Annotated[list[str] | None, Option(metavar="DATA...", help="Where the run's logs are now.")] = None,
    more_data: Annotated[list[str] | None, Argument(hidden=True, metavar="")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="By default, each trial's own.")] = None,
    preset: flags.Preset = None,
    settings: flags.Settings = None,
    aux: flags.Aux = None,
    env_preset: flags.EnvPreset = None,
    envs: flags.Envs = 1,
    eval_every: flags.EvalEvery = None,
    eval_episodes: flags.EvalEpisodes = 10,
    eval_sample: flags.EvalSample = False,
    patience: flags.Patience = None,
    checkpoint_every: flags.CheckpointEvery = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Go on training a run while it acts in an environment."""
    with reporting(as_json, render.train) as result:
        if more_data and not data:  # An option takes one value, so the rest of --data arrives as arguments.
            raise offrl.InputError(
                f"Unexpected argument {more_data[0]}. Give one RUN, and logs after --data."
            )
        tuned = offrl.finetune(
            run,
            env,
            steps=steps,
            out=out,
            agent=agent,
            data=[*data, *(more_data or [])] if data else None,
            seed=seed,
            preset=preset,
            settings=flags.read_settings(settings),
            aux=aux,
            env_preset=env_preset,
            envs=envs,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            eval_sample=eval_sample,
            patience=patience,
            checkpoint_every=checkpoint_every,
            force=force,
        )
        result["trials"] = _trials(tuned)


def _trials(run: "offrl.Run") -> list[dict[str, Any]]:
    return [{key.removesuffix("_path"): item for key, item in asdict(trial).items()} for trial in run.trials]
