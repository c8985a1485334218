"""Label files of every format, read into one `Sample` for each image."""
