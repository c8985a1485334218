"""The one training loop, and what every recipe uses around it."""
