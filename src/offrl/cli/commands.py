"""Each command: a thin layer over the public function of the same name."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import offrl
from offrl.cli import flags, render
from offrl.cli.output import reporting

logger = logging.getLogger(__name__)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _example(*commands: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return app.command(epilog="\b\nExample:\n" + "\n".join(f"  offrl {command}" for command in commands))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(offrl.__version__)
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Turn logged decisions into a better policy. Start with `offrl demo`."""


@_example("demo --out runs/demo")
def demo(
    out: flags.RunOut = Path("runs/demo"), force: flags.Force = False, as_json: flags.Json = False
) -> None:
    """Learn from a poor controller's logs, and export the result."""
    with reporting(as_json, render.demo) as result:
        result |= asdict(offrl.demo(out, force=force))


@_example("agents", "agents td3bc")
def agents(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None, as_json: flags.Json = False
) -> None:
    """List the agents, or one agent's settings and presets."""
    with reporting(as_json, render.agent if name else render.agents) as result:
        result |= offrl.agents(name)[0] if name else {"agents": offrl.agents()}


@_example("inspect logs.hdf5")
def inspect(
    data: flags.Data,
    obs: flags.Obs = None,
    action: flags.Action = None,
    discrete: flags.IsDiscrete = None,
    segment: flags.Segment = None,
    as_d4rl: flags.AsD4rl = False,
    as_json: flags.Json = False,
) -> None:
    """Show what logs hold, and what would spoil learning from them."""
    with reporting(as_json, render.inspect) as result:
        result |= offrl.inspect(flags.read_data(data, obs, action, discrete, segment, as_d4rl))
        for warning in result["warnings"]:
            logger.warning(warning)


@_example(
    "train iql,td3bc logs.hdf5 --env Pendulum-v1 --steps 20000 --set td3bc.alpha=40 --out runs/first",
    "train sac --env Pendulum-v1 --steps 20000 --out runs/online",
)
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
    envs: flags.Envs = 1,
    eval_every: flags.EvalEvery = None,
    eval_episodes: flags.EvalEpisodes = 10,
    eval_sample: flags.EvalSample = False,
    patience: flags.Patience = None,
    checkpoint_every: flags.CheckpointEvery = None,
    obs: flags.Obs = None,
    action: flags.Action = None,
    discrete: flags.IsDiscrete = None,
    segment: flags.Segment = None,
    as_d4rl: flags.AsD4rl = False,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Train one agent or several, on logs or online."""
    with reporting(as_json, render.train) as result:
        run = offrl.train(
            agent,
            flags.read_data(data, obs, action, discrete, segment, as_d4rl) if data else None,
            steps=steps,
            out=out,
            env=env,
            seed=seed,
            preset=preset,
            settings=flags.read_settings(settings),
            envs=envs,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            eval_sample=eval_sample,
            patience=patience,
            checkpoint_every=checkpoint_every,
            force=force,
        )
        result["trials"] = _trials(run)


@_example("finetune runs/first --env Pendulum-v1 --steps 20000 --out runs/tuned")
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
            envs=envs,
            eval_every=eval_every,
            eval_episodes=eval_episodes,
            eval_sample=eval_sample,
            patience=patience,
            checkpoint_every=checkpoint_every,
            force=force,
        )
        result["trials"] = _trials(tuned)


@_example("collect Pendulum-v1 --policy random --steps 10000 --out pendulum-v0")
def collect(
    env: Annotated[str, Argument(metavar="ENV", help="A Gymnasium environment.")],
    *,
    policy: Annotated[str, Option(metavar="random|POLICY", help="What chooses the actions.")] = "random",
    steps: Annotated[int, Option(metavar="N", help="Decisions in all.")],
    out: Annotated[Path, Option(metavar="DATA", help="The dataset's folder.")],
    seed: flags.Seed = 0,
    sample: flags.Sample = False,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Act in an environment, and write a Minari dataset."""
    with reporting(as_json, render.inspect) as result:
        data = offrl.collect(env, policy, steps=steps, out=out, seed=seed, sample=sample, force=force)
        result |= offrl.inspect(data) | {"path": out}


@_example("evaluate runs/first --env Pendulum-v1 --episodes 20")
def evaluate(
    policy: flags.PolicyPath,
    env: flags.Env,
    episodes: Annotated[int, Option(metavar="N", help="How many episodes to run.")] = 10,
    seed: Annotated[int, Option(metavar="S", help="Episode i is reset with S + i.")] = 0,
    sample: flags.Sample = False,
    as_json: flags.Json = False,
) -> None:
    """Run a policy, or each of a run's, in an environment."""
    from offrl.runs import policy_files

    with reporting(as_json, render.evaluate) as result:
        result["trials"] = []
        for path in policy_files(policy):
            evaluation = offrl.evaluate(path, env, episodes=episodes, seed=seed, sample=sample)
            scores = {"mean_return": evaluation.mean_return, "returns": evaluation.returns}
            result["trials"].append({"policy": path, **scores})
        result |= scores if len(result["trials"]) == 1 else dict.fromkeys(scores)


@_example("export runs/first/iql-seed0 --out controller.onnx")
def export(
    policy: flags.PolicyPath,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> None:
    """Write a policy as an ONNX file in the logs' own units."""
    with reporting(as_json, render.export) as result:
        result["onnx"] = offrl.export(policy, out, force=force)


def _trials(run: "offrl.Run") -> list[dict[str, Any]]:
    return [{key.removesuffix("_path"): item for key, item in asdict(trial).items()} for trial in run.trials]
