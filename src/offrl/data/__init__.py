"""Logged transitions: reading, checking, summarising and writing them. Nothing here imports JAX."""

from offrl.data.dataset import Dataset
from offrl.data.formats.minari_writer import write_minari
from offrl.data.loading import load
from offrl.data.summary import summarise

__all__ = ["Dataset", "load", "summarise", "write_minari"]
