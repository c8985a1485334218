"""A reader for each label format, and the writers."""
