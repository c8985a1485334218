"""Students and their parts. They take and return tensors."""
