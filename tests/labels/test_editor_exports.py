"""What the editors' importers need of an export."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from made import photo, rectangle, samples, save
from PIL import Image

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.labels.index import Indexed, write_index
from camoseg.labels.masks import write_mask
from camoseg.storage.paths import output_names

FILES = ["val/1.jpg", "train/1.jpg", "a b&c.jpg", "d.jpg", "d.png", "e.tif"]
MASKS = [rectangle(5 + 3 * number, 5, 30 + 3 * number, 30) for number in range(len(FILES))]


@pytest.fixture
def found(tmp_path):
    """A folder like `predict`'s."""
    out, rows = save(tmp_path / "found/camoseg.json", {}).parent, []
    for seed, (name, file) in enumerate(zip(output_names(FILES), FILES, strict=True)):
        path = save(tmp_path / "images" / file, photo(seed)[0])
        write_mask(out / "masks" / f"{name}.png", MASKS[seed])
        rows.append(Indexed(name, file, str(path), "model", 0.4 - seed / 100))
    write_index(out, rows)
    return out


def export(found, kind, **options):
    return camoseg.export_labels(found, out=found.parent / "out", format=kind, **options)


@pytest.mark.parametrize("kind", ["coco", "cvat", "yolo", "label-studio"])
def test_each_mask_comes_back_to_its_own_photo(found, tmp_path, kind):
    export(found, kind, most_doubted=9)
    back = {s.file_name: s for s in samples(tmp_path / "images", tmp_path / "out").values()}
    for file, mask in zip(FILES, MASKS, strict=True):
        assert back[file].kind == "model"
        assert mask_iou(back[file].mask() == 1, mask) > 0.98


def test_cvat_gets_its_labels_and_no_id_that_is_a_frame_number(found):
    save(found / "masks/e.png", MASKS[0])
    exported = export(found, "cvat")
    root = ElementTree.parse(exported.file).getroot()
    assert all(int(image.get("id")) < 0 for image in root.iter("image"))
    printed = json.loads(re.search(r"\[\{.*\}\]", str(exported))[0])
    assert {label["name"] for label in printed} == {mask.get("label") for mask in root.iter("mask")}
    assert len(printed) == 2


def test_yolo_has_each_image_once_in_a_subset_that_exists(found):
    file = export(found, "yolo").file
    described, images = yaml.safe_load(file.read_text()), []
    for subset in ("train", "val"):
        assert Path(described[subset]).parent == Path("images")
        its = [*(file.parent / described[subset]).rglob("*.*")]
        assert its
        images += its
    assert len(set(images)) == len(images) == len(FILES)
    for image in images:
        label = file.parent / "labels" / image.relative_to(file.parent / "images")
        assert label.with_suffix(".txt").is_file()


def test_label_studio_gets_brushes_that_fit_its_interface_and_images_that_it_shows(found):
    exported = export(found, "label-studio")
    view = ElementTree.fromstring(re.search(r"<View>.*</View>", exported.steps)[0])
    brush = view.find("BrushLabels")
    for task in json.loads(exported.file.read_text()):
        path = unquote(task["data"]["image"].removeprefix("/data/local-files/?d="))
        with Image.open(exported.file.parent / path) as image:
            assert image.format in ("JPEG", "PNG")
        (result,) = task["annotations"][0]["result"]
        assert (result["from_name"], result["to_name"]) == (brush.get("name"), brush.get("toName"))
        assert result["value"]["brushlabels"] == [label.get("value") for label in brush]


def test_pages_and_heic_go_out_as_png_and_come_back(tmp_path):
    first, second = (Image.fromarray(photo(seed)[0]) for seed in range(2))
    save(tmp_path / "images/z.tif", first, save_all=True, append_images=[second])
    shutil.copy(Path(__file__).parents[1] / "imaging/turned.heic", tmp_path / "images/p.heic")
    save(tmp_path / "masks/z.tif/000001.png", MASKS[0])
    save(tmp_path / "masks/p.png", rectangle(5, 5, 30, 30, (96, 64)))
    camoseg.label(tmp_path / "images", tmp_path / "masks", out=tmp_path / "out", format="cvat")
    assert np.array_equal(Image.open(tmp_path / "out/images/z.tif/000001.png"), second)
    assert Image.open(tmp_path / "out/images/p.png").size == (64, 96)
    back = samples(tmp_path / "images", tmp_path / "out").values()
    assert [sample.kind for sample in back] == ["mask", "unlabelled", "mask"]


def test_the_pages_of_a_stack_come_back_from_both_yolo_subsets_with_their_class(tmp_path):
    for folder, pages in (("images", [photo(0)[0], photo(1)[0]]), ("masks", MASKS[:2])):
        first, second = map(Image.fromarray, pages)
        save(tmp_path / folder / "site/z.tif", first, save_all=True, append_images=[second])
    camoseg.label(tmp_path / "images", tmp_path / "masks", out=tmp_path / "out", format="yolo")
    back = samples(tmp_path / "images", tmp_path / "out", classes="object").values()
    assert [sample.kind for sample in back] == ["mask", "mask"]
