import tracemalloc

import av
import numpy as np
import pytest
from made import photo, rows, save
from PIL import Image

import camoseg
from camoseg.imaging.changes import has_changed
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.video import read_frames
from camoseg.inference.segmenter import Segmenter
from camoseg.predictions import files


def film(path, count, degrees=0, frames=None):
    """Unless `frames` are given, every third frame is blank."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 10, {"crf": "10"}, width=64, height=48)
        if degrees:
            stream.set_display_rotation(degrees)
        for number in range(count):
            pixels = frames[number] if frames else photo(number)[0] // (8 if number % 3 == 2 else 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def test_a_video_among_photos(run, tmp_path):
    film(tmp_path / "in" / "trap" / "a.MP4", 6)
    save(tmp_path / "in" / "b.jpg", photo()[0])
    save(tmp_path / "in" / "cut.mov", b"nothing")
    totals = camoseg.predict(run, tmp_path / "in", out=(out := tmp_path / "out"), overlays=True)
    assert (totals.with_objects, totals.empty) == (5, 2)
    assert [failure.file.name for failure in totals.failed] == ["cut.mov"]
    frames = [row for row in rows(out / "images.csv") if row["image"] == "trap/a.MP4"]
    assert [(row["frame"], row["seconds"], row["status"]) for row in frames[1:3]] == [
        ("1", "0.1", "object"),
        ("2", "0.2", "empty"),
    ]
    assert {row["frame"] for row in rows(out / "objects.csv")} == {"", "0", "1", "3", "4"}
    assert (
        mask_iou(np.asarray(Image.open(out / "masks/trap/a.MP4/000004.png")) > 0, photo(4)[1]) > 0.7
    )
    assert [frame.seconds for frame in read_frames(out / "overlays/trap/a.mp4")][-1] == 0.5
    assert Image.open(out / "overlays/b.jpg").size == (64, 48)


def test_every_takes_one_frame_in_so_many_and_goes_on_where_it_stopped(run, tmp_path):
    video, out = film(tmp_path / "a.mp4", 10), tmp_path / "out"
    camoseg.predict(run, video, out=out, every=4)
    table = rows(out / "images.csv")
    assert [(row["frame"], row["seconds"], row["status"]) for row in table] == [
        ("0", "0.0", "object"),
        ("4", "0.4", "object"),
        ("8", "0.8", "empty"),
    ]
    (out / "masks/a.mp4/000004.png").unlink()
    camoseg.predict(run, video, out=out, every=4)
    assert rows(out / "images.csv") == table
    assert [mask.stem[-1] for mask in sorted(out.glob("masks/a.mp4/*"))] == ["0", "4", "8"]
    for threshold in (0.5, 0.6):  # the second overlay is drawn from stored results
        camoseg.predict(run, video, out=out, every=4, overlays=True, threshold=threshold)
        assert [frame.seconds for frame in read_frames(out / "overlays/a.mp4")] == [0, 0.4, 0.8]
    with pytest.raises(camoseg.CamosegError, match="every was 4 and is now 1"):
        camoseg.predict(run, video, out=out)
    with pytest.raises(camoseg.CamosegError, match="--every is 0"):
        camoseg.predict(run, video, out=out, every=0)


@pytest.mark.parametrize(("skip_unchanged", "expected"), [(True, 2), (False, 7)])
def test_the_network_sees_only_frames_that_changed(
    run, tmp_path, monkeypatch, skip_unchanged, expected
):
    video = film(tmp_path / "a.mp4", 7, frames=[photo(0)[0] // 8] * 4 + [photo(1)[0]] * 3)
    seen, logits = [], Segmenter.logits
    monkeypatch.setattr(Segmenter, "logits", lambda self, x: seen.extend(x) or logits(self, x))
    camoseg.predict(run, video, out=tmp_path / "out", skip_unchanged=skip_unchanged)
    statuses = [row["status"] for row in rows(tmp_path / "out/images.csv")]
    assert (len(seen), statuses) == (expected, ["empty"] * 4 + ["object"] * 3)
    with pytest.raises(camoseg.CamosegError, match="skip_unchanged"):
        camoseg.predict(run, video, out=tmp_path / "out", skip_unchanged=not skip_unchanged)


@pytest.mark.parametrize(
    ("spread", "side", "contrast"), [(200, 1, 12), (200, 8, 6), (200, 32, 3), (10, 1, 2), (1, 1, 1)]
)
def test_a_tiny_or_faint_animal_is_a_change(spread, side, contrast):
    before = np.random.default_rng(0).integers(0, spread, (448, 448, 3), np.uint8)
    now = before.copy()
    assert not has_changed(before, now)
    now[-side:, 101 : 101 + side, 2] += contrast
    assert has_changed(before, now)
    assert has_changed(now, before)


def test_faint_noise_is_not_a_change():
    random = np.random.default_rng(0)
    scene = random.integers(0, 200, (448, 448, 3), np.uint8)
    assert not has_changed(*(scene + random.integers(0, 4, (2, *scene.shape), np.uint8)))


def test_a_phones_video_is_upright(tmp_path):
    (frame,) = read_frames(film(tmp_path / "a.mp4", 1, degrees=-90))
    assert mask_iou(np.asarray(frame.picture)[..., 0] > 170, np.rot90(photo(0)[1], -1)) > 0.85


def test_a_cameras_tags_need_not_be_utf_8(tmp_path):
    path = film(tmp_path / "a.mp4", 2)
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert len(list(read_frames(path))) == 2


def test_a_playlist_is_not_followed(tmp_path):
    film(tmp_path / "other.mp4", 1)
    with pytest.raises(camoseg.CamosegError, match="cannot be decoded"):
        list(read_frames(save(tmp_path / "a.mp4", "ffconcat version 1.0\nfile other.mp4\n")))


def test_it_goes_on_where_it_stopped_and_notices_changes(run, tmp_path, monkeypatch):
    film(tmp_path / "in" / "z.mp4", 20)
    for number in range(3):
        save(tmp_path / "in" / f"{number}.png", photo(number)[0])
    segmenter, written, write = camoseg.load(run), [], files.write_mask

    def predict(out="out", stop_at=None):
        def spy(path, mask):
            if path.stem == stop_at:
                raise KeyboardInterrupt
            written.append(path.stem)
            write(path, mask)

        written.clear()
        monkeypatch.setattr(files, "write_mask", spy)
        camoseg.predict(segmenter, tmp_path / "in", out=tmp_path / out)
        return sorted(written)

    with pytest.raises(KeyboardInterrupt):
        predict(stop_at="000012")
    assert predict() == [f"{number:06}" for number in range(12, 20)]
    predict("whole")
    for name in ("images.csv", "objects.csv"):
        assert rows(tmp_path / "out" / name) == rows(tmp_path / "whole" / name)
    assert predict() == []
    save(tmp_path / "in" / "0.png", photo(9)[0])
    (tmp_path / "out" / "masks" / "2.png").unlink()
    assert predict() == ["0", "2"]
    film(tmp_path / "in" / "z.mp4", 2)
    camoseg.predict(segmenter, tmp_path / "in", out=tmp_path / "out", masks=False)
    assert not list((tmp_path / "out" / "masks" / "z.mp4").iterdir())
    assert predict() == ["000000", "000001"]


def test_a_long_video_takes_the_memory_of_a_short_one(run, tmp_path):
    segmenter, peaks = camoseg.load(run), []
    for count in (20, 20, 300):  # the first warms up
        out, video = tmp_path / str(len(peaks)), film(tmp_path / f"{count}.mp4", count)
        tracemalloc.start()
        camoseg.predict(segmenter, video, out=out, masks=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]  # threads overlap by chance; kept frames would take far more
