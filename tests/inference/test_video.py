import tracemalloc

import av
import numpy as np
import pytest
from made import photo, rows, save
from PIL import Image

import camoseg
from camoseg.imaging.geometry import mask_iou
from camoseg.imaging.video import read_frames
from camoseg.predictions import files


def film(path, count, degrees=0):
    """Every third frame is blank."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("h264", 10, {"crf": "10"}, width=64, height=48)
        if degrees:
            stream.set_display_rotation(degrees)
        for number in range(count):
            pixels = photo(number)[0] // (8 if number % 3 == 2 else 1)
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
    assert peaks[2] < 1.3 * peaks[1]
