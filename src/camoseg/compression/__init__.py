"""A small, fast student, taught by a trained model."""
