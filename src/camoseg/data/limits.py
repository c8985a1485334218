"""The largest inputs that camoseg reads. Each is above real use; past it, the refusal is quick."""

MAX_PIXELS = 175_000_000  # per image, and just under the point at which Pillow refuses
MAX_LABEL_BYTES = 1_000_000_000
MAX_NESTING = 100
MAX_POLYGON_POINTS = 1_000_000
