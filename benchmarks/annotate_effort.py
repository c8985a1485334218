"""Count a simulated user's actions with proposals and with SAM alone, on the same images.

The images are those that `annotate` chooses. With --train, also train on the user's labels and on
the same images' true masks, and score both on training images that neither saw. Run it again to
resume.
"""

import argparse
import json
import random
import shutil
from pathlib import Path
from statistics import mean

from measuring import DATA
from simulated_user import GOAL, correct, correct_with_plain_sam, true_objects

import camoseg
from camoseg.annotation.label import Label
from camoseg.annotation.sheet import Sheet
from camoseg.cli.options import parse_assignments
from camoseg.storage.outputs import write_json

SETS = {"camo": "camo/train", "nuclei": "fields/nuclei/train", "defects": "fields/defects/train"}
WAYS = {"aided": "with proposals", "alone": "without proposals", "plain": "SAM's own clicks"}
MOST_SCORED = 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--count", type=int, default=40, help="Images to label.")
    parser.add_argument("--pool", type=int, help="Choose among only this many images.")
    parser.add_argument("--seed", type=int, default=0, help="For the draw of the pool.")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--set", action="append", default=[], dest="changes", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    data, out = DATA / SETS[arguments.set], arguments.out / arguments.set

    images = sorted((data / "images").iterdir())
    listed = (data / "val.txt").read_text().split() if arguments.set == "camo" else []
    held = {Path(line).stem for line in listed}
    pool = [image for image in images if image.stem not in held]
    pool = random.Random(arguments.seed).sample(pool, min(arguments.pool or len(pool), len(pool)))
    results = label(pool, data, out, arguments.count, numbered=arguments.set != "camo")
    report(list(results.values()))
    if arguments.train:
        labelled = [image for image in pool if image.name in results]
        unseen = [i for i in images if (i.stem in held if held else i.name not in results)]
        changes = parse_assignments(arguments.changes)
        compare_models(labelled, unseen[:MOST_SCORED], data, out, changes)


def label(pool: list[Path], data: Path, out: Path, count: int, *, numbered: bool) -> dict:
    """For each image, the actions and the final IoU in each of the `WAYS`."""
    file = out / "actions.json"
    results = json.loads(file.read_bytes()) if file.exists() else {}
    with camoseg.Annotator(pool, out=out / "labels") as annotator:
        while len(results) < count and (sheet := annotator.next()):
            truth = true_objects(data / "masks" / f"{sheet.image.path.stem}.png", numbered=numbered)
            alone = correct(Sheet(annotator, sheet.number, Label.blank(truth.shape)), truth)
            is_shown = sheet.propose()
            results[sheet.name] = {
                "aided": correct(sheet, truth),
                "alone": alone,
                "shown": is_shown,
            }
            if not numbered:
                outliner = annotator.assistant().outliner
                results[sheet.name]["plain"] = correct_with_plain_sam(outliner, sheet.image, truth)
            if truth.any() and sheet.mask.any():
                sheet.save()
            elif truth.any():
                sheet.skip()
            else:
                sheet.save_empty()
            write_json(file, results)
    return results


def report(results: list[dict]) -> None:
    aided = sum(result["aided"][0] for result in results)
    withheld = sum(not result["shown"] for result in results)
    print(f"{len(results)} images, of which {withheld} were shown no proposal")
    for way in filter(results[0].__contains__, WAYS):
        actions, ious = zip(*(result[way] for result in results), strict=True)
        ratio = "" if way == "aided" else f"; proposals need {aided / sum(actions):.2f} of that"
        print(
            f"{WAYS[way]}: {sum(actions)} actions{ratio}; {actions.count(0)} images needed none; "
            f"{sum(iou >= GOAL for iou in ious)} reached {GOAL}; mean IoU {mean(ious):.3f}"
        )


def compare_models(
    images: list[Path], unseen: list[Path], data: Path, out: Path, changes: dict
) -> None:
    for folder, some in (("true-masks", images), ("unseen-masks", unseen)):
        (out / folder).mkdir(exist_ok=True)
        for image in some:
            shutil.copyfile(
                data / "masks" / f"{image.stem}.png", out / folder / f"{image.stem}.png"
            )
    for labels in ("labels", "true-masks"):
        segmenter = camoseg.train(
            images,
            out / labels,
            out=out / f"run-{labels}",
            val_images=unseen,
            val_labels=out / "unseen-masks",
            settings={"self_training.rounds": 0} | changes,
        )
        scores = [*segmenter.evidence.scores.values()][-1]
        figures = (f"{name} {scores[name].mean:.3f}" for name in ("s_measure", "weighted_f", "iou"))
        print(f"trained on {labels}, scored on {len(unseen)} images:", ", ".join(figures))


if __name__ == "__main__":
    main()
