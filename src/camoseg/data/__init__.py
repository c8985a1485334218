"""Images and labels, from disk to `Sample`. Nothing here loads torch."""
