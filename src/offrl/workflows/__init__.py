"""The public functions, which join the layers. Each command calls the one of the same name."""
