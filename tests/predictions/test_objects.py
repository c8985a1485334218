"""What `predict` says of each object: in its maps, its tables and other tools' formats."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from colour_model import CRACKS, PIT, colour_model, tile
from made import rows, samples, save
from PIL import ExifTags, Image
from pycocotools.coco import COCO

import camoseg
from camoseg.imaging.capture_time import capture_time
from camoseg.inference.segmenter import Segmenter


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    return colour_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def predict(segmenter, tmp_path, monkeypatch):
    """Predict `in`, which has a tile with three objects and a blank tile, into `out`."""
    monkeypatch.chdir(tmp_path)
    save(Path("in/day/a.png"), tile(), exif=times(DateTimeOriginal="2024:05:01 06:30:12"))
    save(Path("in/day/blank.png"), tile(cracks=False, pit=False))
    return lambda inputs="in", **options: camoseg.predict(segmenter, inputs, out="out", **options)


def times(**tags):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base[name]: value for name, value in tags.items()}
    return exif


def film(path):
    with av.open(str(path), "w") as container:
        container.metadata["creation_time"] = "2024-05-01T23:59:59Z"
        stream = container.add_stream("h264", 2, {"crf": "0"}, width=64, height=64)
        for number in range(3):
            frame = av.VideoFrame.from_ndarray(tile(cracks=False, pit=number == 1), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def test_the_maps_agree_with_the_table(predict):
    predict(pixel_size=0.5)
    numbers, ids = (np.asarray(Image.open(f"out/{k}/day/a.png")) for k in ("instances", "classes"))
    names = Path("out/classes/class_names.txt").read_text().split()
    assert (numbers.dtype, names) == (np.uint16, ["background", "crack", "pit"])
    objects = rows(Path("out/objects.csv"))
    assert sorted(row["class"] for row in objects) == ["crack", "crack", "pit"]
    for row in objects:
        inside = numbers == int(row["object"])
        assert (inside.sum(), {names[k] for k in ids[inside]}) == (int(row["area"]), {row["class"]})
    pit = next(row for row in objects if row["class"] == "pit")
    sizes = [float(pit[name]) for name in ("length", "width", "area_mm2", "length_mm", "width_mm")]
    assert sizes == pytest.approx([12 * 2**0.5, 12, 36, 6 * 2**0.5, 6], abs=0.01)
    assert [row["taken"] for row in rows(Path("out/images.csv"))] == ["2024-05-01T06:30:12", ""]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"DateTimeOriginal": "0000:00:00 00:00:00"}, None),
        ({"DateTimeOriginal": "    :  :     :  :  "}, None),
        ({"DateTimeDigitized": "2024:05:01 06:30:12\0"}, "2024-05-01T06:30:12"),
        (
            {
                "DateTimeOriginal": "2024:05:01 06:30:12",
                "SubsecTimeOriginal": "25",
                "OffsetTimeOriginal": "-05:00",
            },
            "2024-05-01T06:30:12.250000-05:00",
        ),
    ],
)
def test_capture_times_as_cameras_write_them(tmp_path, tags, expected):
    time = capture_time(save(tmp_path / "a.jpg", tile(), exif=times(**tags)))
    assert (time and time.isoformat()) == expected


def test_lost_and_stale_maps_are_made_again(predict):
    predict()
    Path("out/classes/day/a.png").unlink()
    predict()
    assert Path("out/classes/day/a.png").exists()
    save(Path("in/day/a.png"), b"no longer an image")
    assert predict().failed
    assert {file.parts[1] for file in Path("out").rglob("a.png")} == {"kept-1"}


@pytest.mark.parametrize("kind", ["coco", "yolo", "cvat"])
def test_a_format_needs_no_network_and_reads_back_as_a_models(predict, monkeypatch, kind):
    predict(masks=False)
    monkeypatch.setattr(Segmenter, "logits", None)
    predict(masks=False, format=kind, pixel_size=2)
    found = samples("in", f"out/{kind}")
    assert (found["day/a"].kind, found["day/blank"].kind) == ("model", "unlabelled")
    objects = found["day/a"].objects()
    assert sorted(objects.classes) == ["crack", "crack", "pit"]
    assert np.array_equal(objects.mask, CRACKS[0] | CRACKS[1] | PIT)
    for options in ({"classes": "pit"}, {"min_confidence": 0.98}):
        assert not any(its.is_true for its in samples("in", f"out/{kind}", **options).values())


def test_coco_has_the_scores(predict):
    predict(format="coco")
    annotations = COCO("out/coco/annotations.json").anns.values()
    scores = [float(row["score"]) for row in rows(Path("out/objects.csv"))]
    assert [annotation["score"] for annotation in annotations] == scores


def test_megadetectors_format(predict):
    film("in/v.mp4")
    save(Path("in/cut.jpg"), b"x")
    predict(format="megadetector")
    document = json.loads(Path("out/megadetector/detections.json").read_text())
    assert document["detection_categories"] == {"1": "crack", "2": "pit"}
    cut, photo, blank, video = document["images"]
    assert (cut["detections"], blank["detections"], photo["file"]) == (None, [], "day/a.png")
    assert "readable" in cut["failure"]
    pits = [found["bbox"] for found in photo["detections"] if found["category"] == "2"]
    assert pits == [[30 / 64, 40 / 64, 12 / 64, 12 / 64]]
    assert (video["frame_rate"], video["frames_processed"]) == (2, [0, 1, 2])
    assert [found["frame_number"] for found in video["detections"]] == [1]
    assert np.asarray(Image.open("out/classes/v.mp4/000001.png")).max() == 2
    assert rows(Path("out/images.csv"))[-1]["taken"] == "2024-05-02T00:00:00.000+00:00"
    found = samples("in/day", "out/megadetector")
    assert (len(found["a"].boxes), found["blank"].kind) == (3, "unlabelled")


def test_a_format_keeps_up_with_the_folder_until_it_is_edited(predict):
    predict(format="coco")
    save(Path("card/day/a.png"), tile(cracks=False))
    predict("card")
    file = Path("out/coco/annotations.json")
    listed = [image["file_name"] for image in json.loads(file.read_text())["images"]]
    assert listed == ["card/day/a.png", "in/day/a.png", "in/day/blank.png"]
    file.write_text("corrected")
    predict()
    with pytest.raises(camoseg.CamosegError, match="may hold your corrections"):
        predict(format="coco")
    assert file.read_text() == "corrected"


@pytest.mark.parametrize("options", [{"pixel_size": 0}, {"pixel_size": np.nan}, {"format": "voc"}])
def test_a_bad_option_is_refused_before_anything_is_written(predict, options):
    with pytest.raises(camoseg.CamosegError, match=r"pixel-size|megadetector"):
        predict(**options)
    assert not Path("out").exists()
