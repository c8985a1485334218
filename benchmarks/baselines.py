"""Compare a time with what stock float32 SAM-B takes just to encode the same images.

Usage: stock_sam.py IMAGES SECONDS
"""

import sys
import time
from pathlib import Path
from statistics import median

from transformers import SamImageProcessor, SamModel

from camoseg.data.images import read_image
from camoseg.data.listing import find_images
from camoseg.data.problems import Problems
from camoseg.runtime.hub import fetch

TIMED = 5


def main(images: str, ours: str) -> None:
    found = find_images([Path(images)], Problems())
    model, processor = SamModel.from_pretrained(fetch("facebook/sam-vit-base")), SamImageProcessor()
    times = []
    for item in found[: TIMED + 1]:
        pixels = processor(read_image(item.path), return_tensors="pt").pixel_values
        start = time.perf_counter()
        model.get_image_embeddings(pixels)
        times.append(time.perf_counter() - start)
    each = median(times[1:])  # the first warms up
    ratio = each * len(found) / float(ours)
    print(f"stock SAM-B: {each:.2f} s an image, {ratio:.1f} times as long for {len(found)} images")


if __name__ == "__main__":
    main(*sys.argv[1:])
