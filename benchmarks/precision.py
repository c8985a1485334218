"""How well a model's masks at the default precision agree with its float32 masks, on val.txt."""

import argparse
import time

import numpy as np
from measuring import DATA

import camoseg
from camoseg.imaging.geometry import mask_iou


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--count", type=int, help="only this many images")
    given = parser.parse_args()
    names = (DATA / "camo/train/val.txt").read_text().split()[: given.count]
    models = [camoseg.load(given.model, precision=choice) for choice in ("auto", "float32")]
    ious, seconds = [], np.zeros(2)
    for name in names:
        masks = []
        for index, model in enumerate(models):
            start = time.process_time()
            masks.append(model.predict(DATA / "camo/train/images" / name).mask)
            seconds[index] += (time.process_time() - start) / len(names)
        ious.append(mask_iou(*masks))
    print(
        f"{len(names)} images on {models[0].hardware}: mean IoU {np.mean(ious):.4f}, least "
        f"{min(ious):.3f}, {np.mean(np.greater(ious, 0.9)):.1%} over .9. Processor seconds an "
        f"image: {seconds[0]:.2f}, and {seconds[1]:.2f} in float32."
    )


if __name__ == "__main__":
    main()
