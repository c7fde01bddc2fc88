"""The trainer, which owns data, time, randomness and files."""
