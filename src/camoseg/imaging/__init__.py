"""Images and videos, and the geometry of their pixels. Nothing here loads torch."""
