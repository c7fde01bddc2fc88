"""Some episodes from all through large logs, read again from their files."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from offrl.data.dataset import Dataset, Piece, Whole
from offrl.data.history import with_history
from offrl.data.reading import read
from offrl.data.rules import as_vector
from offrl.data.selection import end_to_end
from offrl.errors import InputError
from offrl.spec import Discrete


def window_like(sample: Dataset, seed: int, number: int) -> Dataset:
    """Another window of the logs that `sample` stands for, with its rules and its history."""
    assert sample.whole is not None
    window = with_history(window_of(sample.whole, seed, number), sample.spec.history)
    window = window if isinstance(sample.spec.action, Discrete) else as_vector(window)
    return replace(window, spec=sample.spec)


def window_of(whole: Whole, seed: int, number: int) -> Dataset:
    parts = [_read_again(whole.pieces[place], whole) for place in places(whole, seed, number)]
    return replace(
        end_to_end(*parts),
        rewarded=parts[0].rewarded,
        dropped={
            reason: sum(part.dropped.get(reason, 0) for part in parts) for reason in whole.census.dropped
        },
        schema=parts[0].schema,
        whole=whole,
    )


def places(whole: Whole, seed: int, number: int) -> list[int]:
    """A piece from each of several equal spans, since logs are seldom alike throughout.

    Each span gives all its pieces, in an order of its own, before it gives one again.
    """
    spans = np.array_split(np.arange(len(whole.pieces)), whole.together)
    return [
        int(np.random.default_rng([seed, index, number // len(span)]).permutation(span)[number % len(span)])
        for index, span in enumerate(spans)
    ]


def _read_again(piece: Piece, whole: Whole) -> Dataset:
    data = read([piece.source], whole.schema).data
    if data.fingerprint != piece.fingerprint:
        raise InputError(f"{piece.source} has changed since it was first read. Run this on a copy.")
    own, joint = data.spec.action, whole.spec.action
    shift = own.start - joint.start if isinstance(own, Discrete) and isinstance(joint, Discrete) else 0
    return replace(data, spec=whole.spec, actions=data.actions + shift)
