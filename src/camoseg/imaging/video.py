"""Videos, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv"}
)

# FFmpeg also reads playlists, whatever their names, and those would have it open other addresses.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf"}
_USUAL_RATE = Fraction(25)


class Frame(NamedTuple):
    picture: Image.Image  # upright RGB
    seconds: float  # since the first frame


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path, first: int = 0) -> Iterator[Frame]:
    with _open(path) as stream:
        stream.codec_context.thread_type, start = "AUTO", None
        for number, frame in enumerate(stream.container.decode(stream)):
            time = float(number / _rate(stream)) if frame.time is None else frame.time
            start = time if start is None else start
            if number >= first:
                picture = Image.fromarray(frame.to_ndarray(format="rgb24"))
                yield Frame(picture.rotate(frame.rotation, expand=True), time - start)
        if start is None:
            raise BadFile(path, "has no frames. Copy it again or remove it.")


@contextmanager
def video_writer(path: Path, like: Path) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Give a function that adds an HWC RGB frame to an MP4 of `like`'s frame rate."""
    with _open(like) as source:
        rate = _rate(source).limit_denominator(1001)
    import av

    with replacing(path) as partial, av.open(str(partial), "w", format="mp4") as container:
        stream = container.add_stream("h264", rate, {"preset": "veryfast"})

        def add(pixels: NDArray[np.uint8]) -> None:
            if not (codec := stream.codec_context).is_open:  # H.264 wants even sides
                codec.height, codec.width = (side + side % 2 for side in pixels.shape[:2])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))

        yield add
        container.mux(stream.encode())


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    try:
        import av
    except ImportError:
        raise BadFile(path, "is a video, which needs PyAV. Run `pip install av`.") from None
    try:
        with av.open(str(path), options=_CONTAINERS) as container:
            if not container.streams.video:
                raise BadFile(path, "has sound but no picture. Remove it.")
            yield container.streams.best("video")
    except av.FFmpegError as error:
        raise BadFile(
            path, f"cannot be decoded ({error.strerror}). Copy it again or remove it."
        ) from None


def _rate(stream: Any) -> Fraction:
    return Fraction(stream.average_rate or _USUAL_RATE)
