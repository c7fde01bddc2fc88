"""Logged transitions: reading, checking, summarising and writing them. Nothing here imports JAX."""

from offrl.data.dataset import Dataset
from offrl.data.loading import load

__all__ = ["Dataset", "load"]
