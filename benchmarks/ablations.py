"""The papers' ablations with the `cached` presets: trained on small.txt, and scored on val.txt.

The rows are ST-SAM's Tables 2 to 5 and FCL-COD's Table 4. Run it again to resume.
"""

import argparse
from pathlib import Path

from measuring import train_and_validate

NO_FILTER, NO_CORRECTION = "filtering.enabled=false", "correction.enabled=false"
ST_SAM = {
    "full": [],
    "masks-alone": ["fit.first_epochs=73", "fit.epochs=73"],  # as many steps as `full` plans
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
    "bce-iou": ["loss.kind=bce-iou"],
}
ATTENTION = {
    "full": "gates,spatial,frequency",
    "no-attention": "",
    "gates": "gates",
    "gates-spatial": "gates,spatial",
    "gates-frequency": "gates,frequency",
}
FCL_COD = {name: [f"student.attention=[{parts}]"] for name, parts in ATTENTION.items()}
RECIPES = {"st-sam": ("masks-40", ST_SAM), "fcl-cod": ("boxes.json", FCL_COD)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("rows", nargs="*", help="all of them by default")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    labels, rows = RECIPES[given.recipe]
    for seed in given.seeds:
        for name in given.rows or rows:
            out, changes = given.out / f"{name}-{seed}", [*rows[name], *given.set, f"seed={seed}"]
            print(train_and_validate(out, labels, given.recipe, "cached", changes), flush=True)


if __name__ == "__main__":
    main()
