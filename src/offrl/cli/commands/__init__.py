"""Each command: a thin layer over the public function of the same name."""

from offrl.cli.app import app
from offrl.cli.commands import logs, policies, training, verdicts

__all__ = ["app", "logs", "policies", "training", "verdicts"]
