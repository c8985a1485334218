"""Files on disk: paths, atomic writes, folder locks, and the problems found in reading."""
