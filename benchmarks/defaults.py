"""Print the default recipe's table: train on each set, and score its test images.

All the rows take several hours on a CPU. Run the command again to resume. Options that are not
listed here go to `train`, such as `--preset accurate` or `--set self_training.rounds=0`. A run's
time is printed as it ends, and is less for a run that resumed or found its features cached.
`--compress` adds a row for each run's small model.
"""

import argparse
import json
from pathlib import Path

from measuring import DATA, camoseg

from camoseg import evaluate

# Each row's folder of data, the labels that the run may read, and any more options of `train`.
ROWS = {
    "camo-masks-40": ("camo", "masks-40"),
    "camo-draw-1": ("camo", "masks", "--keep-masks", 40, "--seed", 1),
    "camo-draw-2": ("camo", "masks", "--keep-masks", 40, "--seed", 2),
    "camo-empty": ("camo", "masks-40", "--empty", DATA / "camo/train/empty-crops"),
    "camo-boxes": ("camo", "boxes.json"),
    "camo-loose-boxes": ("camo", "boxes-loose.json"),
    "camo-clicks": ("camo", "clicks.xml"),
    "cracks-masks-10": ("fields/cracks", "masks-10"),
    "cracks-boxes": ("fields/cracks", "boxes.json"),
    "defects-masks-43": ("fields/defects", "masks-43"),
    "weeds-masks-10": ("fields/weeds", "masks-10"),
    "nuclei-masks-10": ("fields/nuclei", "masks-10"),
    "nuclei-boxes": ("fields/nuclei", "boxes.json"),
    "ecssd-masks-10": ("ecssd", "masks", "--keep-masks", 10),
    "ecssd-boxes": ("ecssd", "boxes.json"),
}
SHOWN = (
    *("s_measure", "weighted_f", "mae", "iou", "miss_rate", "false_alarm_rate", "presence_auroc"),
    *("object_f1", "count_error", "class_accuracy"),
)


def measure(name: str, out: Path, options: list[str], *, compresses: bool) -> list[list[str]]:
    folder, labels, *more = ROWS[name]
    train, test = DATA / folder / "train", DATA / folder / "test"
    run, small = out / name / "run", out / name / "small"
    timed(name, "train", train / "images", "--labels", train / labels, *more, *options, out=run)
    rows = [[name, *scores_on(run, test), stated_iou(run)]]
    if compresses:
        timed(name, "compress", run, out=small)
        rows.append([f"{name}, compressed", *scores_on(small, test), ""])
    return rows


def timed(name: str, job: str, *arguments: object, out: Path) -> None:
    usage = camoseg(job, *arguments, "--out", out, quiet=True)
    print(f"{name}: {job} took {usage.seconds:.0f} s and {usage.gigabytes:.2f} GB.", flush=True)


def scores_on(model: Path, test: Path) -> list[str]:
    found = model.with_name(f"{model.name}-predictions")
    camoseg("predict", model, test / "images", "--out", found, quiet=True)
    scores = evaluate(found, test / "masks").as_dict()
    return ["" if scores[key] is None else f"{scores[key]:.3f}" for key in SHOWN]


def stated_iou(run: Path) -> str:
    """What the run's verdict told its user to expect."""
    scores = json.loads((run / "evidence.json").read_bytes())["scores"]
    iou = scores.get("cross-validated", {}).get("iou")
    return "{:.2f} ({:.2f} to {:.2f})".format(*iou) if iou else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--compress", action="store_true")
    arguments, options = parser.parse_known_args()
    header = ["row", *SHOWN, "stated IoU"]
    rows = [
        row
        for name in arguments.rows
        for row in measure(name, arguments.out, options, compresses=arguments.compress)
    ]
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
