"""`predict` on the same `--out`, while its inputs come, go, move and fail."""

import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import torch
from made import photo, photos, rows, save

import camoseg
from camoseg.imaging import video
from camoseg.inference.segmenter import Segmenter
from camoseg.predictions import files
from camoseg.runtime.hardware import Hardware
from camoseg.storage.prediction_log import open_log


@pytest.fixture(scope="module")
def segmenter(run):
    return camoseg.load(run, precision="float32")


@pytest.fixture
def predict(segmenter, tmp_path, monkeypatch):
    """Predict into `out`, in a fresh working directory."""
    monkeypatch.chdir(tmp_path)
    return lambda *inputs, **options: camoseg.predict(segmenter, inputs, out="out", **options)


def masks():
    """When each was written, by name."""
    folder = Path("out/masks")
    return {p.relative_to(folder).as_posix(): p.stat().st_mtime_ns for p in folder.rglob("*.png")}


def state():
    return masks(), rows(Path("out/images.csv")), rows(Path("out/objects.csv"))


def statuses(key="image"):
    return [(row[key], row["status"]) for row in rows(Path("out/images.csv"))]


def film(path, codec="h264", count=12):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 10, {"g": "4"}, width=64, height=48)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(photo(number // 4)[0], "rgb24")))
        container.mux(stream.encode())
    return path


def erase_frame(path, number):
    with av.open(str(path)) as container:
        packets = sorted((p.pts, p.pos, bytes(p)) for p in container.demux(video=0) if p.size)
    _, position, packet = packets[number]
    content = path.read_bytes()
    path.write_bytes(content[:position] + content[position:].replace(packet, bytes(len(packet)), 1))


def test_a_source_that_cannot_be_reached_keeps_its_results(predict):
    disk = photos(Path("disk").absolute(), "a.jpg", "b.jpg")
    film(disk / "c.mp4", count=2)
    Path("in").mkdir()
    for file in disk.iterdir():
        Path("in", file.name).symlink_to(file)
    predict("in")
    before = state()
    disk.rename("unplugged")
    assert not predict("in", overlays=True).failed
    assert state() == before
    shutil.copytree("unplugged", disk)  # the same content, with new file times
    predict("in")
    assert state() == before


def test_a_source_that_was_never_reached_fails_until_it_is(predict):
    (photos(Path("in"), "a.jpg") / "b.jpg").symlink_to(Path("disk/b.jpg").absolute())
    assert [failure.file.name for failure in predict("in").failed] == ["b.jpg"]
    photos(Path("disk"), "b.jpg")
    assert not predict("in").failed


def test_a_folder_grows_and_shrinks(predict):
    predict(photos(Path("in"), "1.jpg", "2.jpg"))
    before, _, objects = state()
    Path("in/2.jpg").unlink()
    save(Path("in/0.jpg"), photo(7)[0])
    save(Path("in/broken.jpg"), b"no")
    assert len(predict("in").failed) == 1
    Path("in/broken.jpg").unlink()
    assert not predict("in").failed
    assert statuses() == [("0.jpg", "object"), ("1.jpg", "object"), ("2.jpg", "object")]
    assert masks().items() > before.items()
    assert state()[2][-len(objects) :] == objects
    assert camoseg.export_labels("out", out="drafts", format="coco").images == 3


@pytest.mark.parametrize(
    ("first", "added", "inputs", "new_masks"),
    [
        (["a/1.jpg"], ["a/1.png"], ["a"], ["1.png.png"]),
        (["a/1.jpg"], ["a/1.png", "a/sub/1.png"], ["a"], ["1.png.png", "sub/1.png"]),
        (["a/1.jpg"], ["a/2.jpg", "b/1.jpg"], ["a", "b"], ["2.png", "b/1.png"]),
        (["a/1.jpg"], ["b/0.jpg", "b/1.jpg"], ["b"], ["b/0.png", "b/1.png"]),
        (["a/1.jpg", "a/b/1.jpg"], ["b/1.jpg"], ["b"], ["b~2/1.png"]),
        (["a/1.jpg", "a/1.png"], [], ["a/1.png"], []),
    ],
)
def test_names_once_given_stay(predict, first, added, inputs, new_masks):
    photos(Path(), *first)
    predict("a")
    before = masks()
    for seed, name in enumerate(added, 10):
        save(Path(name), photo(seed)[0])
    for _ in range(2):
        predict(*inputs)
        assert masks().items() >= before.items()
        assert sorted(masks().keys() - before) == new_masks
        assert len(dict(statuses())) == len(first + added)


def test_photos_that_moved_are_not_counted_twice(predict):
    predict(photos(Path("card"), "1.jpg", "sub/1.jpg"))
    before = state()
    shutil.copytree("card", "archive/may", copy_function=shutil.copyfile)
    shutil.rmtree("card")
    predict("archive/may")
    assert state() == before
    assert "archive/may/sub/1.jpg" in Path("out/camoseg-index.json").read_text()


def test_results_of_another_number_of_processes_are_kept(predict):
    predict(photos(Path("in"), "1.jpg", "2.jpg"))
    before = state()
    Path("out/.progress-1-of-1.sqlite").rename("out/.progress-2-of-3.sqlite")
    Path("in/2.jpg").unlink()
    predict("in")
    assert state() == before


def test_a_later_format_of_the_log_is_refused(tmp_path):
    with open_log(tmp_path / "log") as log:
        log._database.execute("PRAGMA user_version = 99")
    with pytest.raises(camoseg.CamosegError, match="Upgrade"), open_log(tmp_path / "log"):
        pass


@pytest.mark.parametrize(
    ("owner", "name", "is_large"),
    [
        (Segmenter, "prepare", lambda _, path: path.name == "large.png"),
        (Segmenter, "logits", lambda _, images: any(i.size_hw[0] == 99 for i in images)),
        (Segmenter, "finish", lambda _, image, *__: image.size_hw[0] == 99),
        (files, "write_mask", lambda path, _: path.name == "large.png"),
        (files, "outlined", lambda _, numbers, *__: len(numbers) == 99),
    ],
)
def test_an_image_too_large_for_memory_is_one_failed_row(
    predict, monkeypatch, owner, name, is_large
):
    save(photos(Path("in"), "a.png", "z.png") / "large.png", photo(3, (99, 99))[0])
    original = getattr(owner, name)

    def greedy(*arguments):
        if is_large(*arguments):
            (torch if owner is Segmenter else np).empty(2**58)
        return original(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Hardware, "batch_size", 3)
        patch.setattr(owner, name, greedy)
        (failure,) = predict("in", overlays=True).failed
    assert "large.png: ran out of memory" in str(failure)
    assert statuses() == [("a.png", "object"), ("large.png", "failed"), ("z.png", "object")]
    assert not list(Path("out").rglob("large.*"))
    assert not predict("in", overlays=True).failed


def test_a_frame_too_large_for_memory_is_tried_again(predict, monkeypatch):
    film(Path("a.mp4"), count=4)
    original = video._upright_picture
    with monkeypatch.context() as patch:
        patch.setattr(
            video, "_upright_picture", lambda f: np.empty(2**58) if f.time == 0.2 else original(f)
        )
        (failure,) = predict("a.mp4").failed
    assert "frame 2 ran out of memory" in str(failure)
    assert len(masks()) == 3
    assert (predict("a.mp4").failed, len(masks()), len(statuses())) == ([], 4, 4)


@pytest.mark.parametrize(
    ("name", "codec", "lost"),
    [("a.mp4", "h264", 6), ("a.mkv", "h264", 11), ("a.avi", "mjpeg", 0), ("a.avi", "mpeg4", 5)],
)
def test_a_lost_frame_is_one_failed_row(predict, name, codec, lost):
    erase_frame(film(Path(name), codec), lost)
    (failure,) = predict(name, overlays=True).failed
    assert f"{name}: frame {lost} is damaged" in str(failure)
    table = state()[1]
    assert [(row["frame"], row["seconds"]) for row in table] == [
        (str(number), str(number / 10)) for number in range(12)
    ]
    assert [row["status"] == "failed" for row in table] == [n == lost for n in range(12)]
    assert len(list(video.read_frames(Path("out/overlays/a.mp4")))) == 12 - (lost == 0)
    before = state()
    assert len(predict(name).failed) == 1
    assert state() == before


def test_frames_after_a_lost_key_frame_keep_their_numbers(tmp_path):
    whole = list(video.read_frames(film(tmp_path / "a.mp4")))
    erase_frame(tmp_path / "a.mp4", 4)
    frames = list(video.read_frames(tmp_path / "a.mp4"))
    assert [frame.seconds for frame in frames] == [frame.seconds for frame in whole]
    assert (frames[:4], frames[4].picture, frames[8:]) == (whole[:4], None, whole[8:])
