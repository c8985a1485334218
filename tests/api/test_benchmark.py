import csv

import numpy as np
import pytest
from made import collection, photo, save
from PIL import Image

import camoseg
from camoseg.labels.index import read_index


@pytest.fixture
def segmenter(run):
    return camoseg.load(run)


def cod10k(root, split, seeds, blank):
    for seed in [*seeds, blank]:
        pixels, mask = photo(seed)
        save(root / split / "Image" / f"{seed}.jpg", pixels)
        for folder in ("GT_Object", "GT_Edge", "GT_Instance"):
            save(root / split / folder / f"{seed}.png", mask & (seed != blank))
    return root


def test_it_equals_predict_then_evaluate_and_takes_the_test_split(segmenter, tmp_path):
    cod10k(tmp_path / "COD10K", "Train", range(10, 15), blank=15)
    cod10k(tmp_path / "COD10K", "Test", range(20, 23), blank=23)
    cod10k(tmp_path / "CAMO", "test", range(30, 32), blank=32)
    table = camoseg.benchmark(segmenter, [tmp_path / "COD10K", tmp_path / "CAMO" / "test"])
    assert [(name, s.images) for name, s in table.scores.items()] == [("COD10K", 3), ("CAMO", 2)]
    camoseg.predict(segmenter, tmp_path / "COD10K/Test/Image", out=tmp_path / "found")
    expected = camoseg.evaluate(tmp_path / "found", tmp_path / "COD10K/Test/GT_Object")
    assert table.scores["COD10K"].as_dict() == pytest.approx(expected.as_dict())


def test_names_stay_text_in_each_format(segmenter, tmp_path):
    table = camoseg.benchmark(segmenter, {"=a|b_1 & \\c": cod10k(tmp_path, "x", [41], blank=42)})
    (scores,) = table.scores.values()
    s = f"{scores.s_measure:.3f}"
    assert table.markdown().splitlines()[2].startswith(rf"| =a\|b\_1 \& \\c | 1 | {s} |")
    assert rf"{{=a\textbar{{}}b\_1 \& \textbackslash{{}}c}} & 1 & {s} &" in table.latex()
    (row,) = csv.DictReader(table.csv().splitlines())
    assert (row["test_set"], float(row["mae"])) == ("'=a|b_1 & \\c", scores.mae)


def test_labels_that_the_run_learned_are_not_scored(run, tmp_path):
    for row in (row for row in read_index(run) if row.source == "mask" and row.used):
        with Image.open(row.path) as image:  # saved again, so its bytes are new
            save(tmp_path / "images" / f"{row.name}.jpg", np.asarray(image))
        save(tmp_path / "masks" / f"{row.name}.png", photo(0)[1])
    with pytest.raises(camoseg.CamosegError, match="learned from every image"):
        camoseg.benchmark(run, tmp_path)
    for folder, content in zip(("images", "masks"), photo(300), strict=True):
        save(tmp_path / folder / "new.png", content)
    assert camoseg.benchmark(run, {"set": tmp_path}).scores["set"].images == 1


def test_a_folder_without_masks_is_refused(segmenter, tmp_path):
    save(tmp_path / "a.png", np.zeros((9, 9, 3), np.uint8))
    with pytest.raises(camoseg.CamosegError, match="has no masks"):
        camoseg.benchmark(segmenter, tmp_path)


def test_the_papers_protocol_on_several_folders(tmp_path, tiny, sighted_teacher):
    first = cod10k(tmp_path / "COD10K", "Train", range(6), blank=6) / "Train"
    second = collection(tmp_path / "CAMO", 2, masks=range(2))
    segmenter = camoseg.train(
        [first, second / "images"],
        [first / "GT_Object", second / "masks"],
        out=tmp_path / "run",
        settings=tiny | {"self_training.rounds": 0},
        skip_empty=True,
        keep_masks="25%",
        labels_as="boxes",
    )
    assert "learned from 2 masks, 6 boxed images." in str(segmenter.evidence)
