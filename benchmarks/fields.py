"""Train the default recipe on each of the four fields, and score its test set. Run again to resume.

Each run reads only the few masks in `train/masks-N`, or with `--boxes` only `train/boxes.json`.
"""

import argparse
from pathlib import Path

from measuring import DATA, camoseg

FIELDS = ["cracks", "defects", "weeds", "nuclei"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", nargs="+", choices=FIELDS, default=FIELDS)
    parser.add_argument("--boxes", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    arguments, passed_on = parser.parse_known_args()
    for field in arguments.fields:
        train, test = (DATA / "fields" / field / part for part in ("train", "test"))
        (labels,) = train.glob("boxes.json" if arguments.boxes else "masks-*")
        out = arguments.out / f"{field}-{labels.stem}"
        usage = camoseg(
            "train", train / "images", "--labels", labels, "--out", out / "run", *passed_on
        )
        print(f"{out.name}: {usage.seconds:.0f} s, {usage.gigabytes:.2f} GB", flush=True)
        camoseg("predict", out / "run", test / "images", "--out", out / "predictions")
        camoseg("evaluate", out / "predictions", test / "masks")


if __name__ == "__main__":
    main()
