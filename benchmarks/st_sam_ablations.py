"""ST-SAM's Tables 2-4 with the `cached` preset: trained on small.txt, scored on val.txt.

Run it again to resume. Table 5's rows are a short run of the `small` preset.
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measuring import train_and_validate

NO_FILTER, NO_CORRECTION = "filtering.enabled=false", "correction.enabled=false"
TABLES_2_TO_4 = {
    "full": [],
    "self-training": [NO_FILTER, NO_CORRECTION],
    "filtering-only": [NO_CORRECTION],
    "correction-only": [NO_FILTER],
    "one-shot": ["filtering.growth=one-shot"],
    "equal-ratio": ["filtering.growth=equal-ratio"],
    "high-entropy": ["filtering.order=high-entropy"],
    "random": ["filtering.order=random"],
    "points": ["correction.prompt=points"],
    "box": ["correction.prompt=box"],
    "intersection": ["correction.fusion=intersection"],
    "union": ["correction.fusion=union"],
}
SHORT = ["student.size=96", "loss.window=7", "filtering.decay=1"]
SHORT += ["fit.first_epochs=12", "fit.epochs=14"]
TABLE_5 = {
    "short": SHORT,
    "short-bce-iou": [*SHORT, "loss.kind=bce-iou"],
    "short-prnet": [*SHORT, "student.network=prnet", "student.encoder=timm/resnet18.a1_in1k"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("rows", nargs="*", default=[*TABLES_2_TO_4, *TABLE_5])
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # a row to a core gets through them sooner

    def row(name: str) -> str:
        preset = "small" if name in TABLE_5 else "cached"
        changes = (TABLES_2_TO_4 | TABLE_5)[name]
        return train_and_validate(arguments.out / name, "masks-40", "st-sam", preset, changes)

    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        for line in pool.map(row, arguments.rows):
            print(line, flush=True)


if __name__ == "__main__":
    main()
