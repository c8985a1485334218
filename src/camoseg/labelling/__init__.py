"""Making pseudo-labels and judging them."""
