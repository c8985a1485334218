"""What camoseg reads. Each maximum is above real use; past it, the refusal is quick."""

MIN_CONFIDENCE = 0.2  # by default: what MegaDetector suggests for its own results

MAX_PIXELS = 175_000_000  # per image, and just under the point at which Pillow refuses
MAX_LABEL_BYTES = 1_000_000_000
MAX_NESTING = 100
MAX_POLYGON_POINTS = 1_000_000

MAX_ZIP_FILES = 1_000_000
MAX_ZIP_BYTES = 50_000_000_000  # unpacked
MAX_ZIP_RATIO = 100  # unpacked size over packed size
ZIP_BYTES_AT_ANY_RATIO = 1_000_000_000  # uncompressed masks pack a thousandfold
