"""Transitions on the device, and the drawing of batches from them."""

from offrl.replay.frames import Frames
from offrl.replay.priorities import Priorities
from offrl.replay.table import Arrivals, Replay, column_widths

__all__ = ["Arrivals", "Frames", "Priorities", "Replay", "column_widths"]
