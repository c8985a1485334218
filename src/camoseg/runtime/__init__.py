"""Running frozen networks quickly, and only once for each view."""
