"""The folder that `predict` writes: the names of its sources, their maps and its tables."""
