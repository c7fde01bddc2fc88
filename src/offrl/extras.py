"""The optional packages, and what to say when one is missing."""

from offrl.errors import InputError

PACKAGES = {
    "atari": ["ale-py", "opencv-python-headless"],
    "dmc": ["shimmy[dm-control]"],
    "minari": ["minari[hf]", "pillow"],
    "minatar": ["minatar"],
    "mujoco": ["gymnasium[mujoco]"],
    "ray": ["ray"],
    "tensorboard": ["tensorboard"],
    "wandb": ["wandb"],
}


def missing_extra(what: str, extra: str) -> InputError:
    """It names the packages too, since a wheel's user has no clone."""
    packages = " ".join(f'"{name}"' for name in PACKAGES[extra])
    return InputError(
        f'{what} needs the extra {extra}. Run pip install {packages}, or in a clone pip install ".[{extra}]".'
    )
