"""Videos, a frame at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from camoseg.storage.attempts import attempt
from camoseg.storage.outputs import replacing
from camoseg.storage.problems import BadFile

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv"}
)

# FFmpeg also reads playlists, whatever their names, and would open the addresses in them.
_CONTAINERS = {"format_whitelist": "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf"}
_USUAL_RATE = Fraction(25)
_MOST_DELAYED = 20  # frames; H.264 and HEVC decoders hold back at most 16


class Frame(NamedTuple):
    picture: Image.Image | BadFile | None  # upright RGB; an error if out of memory; None if lost
    seconds: float  # since the first frame


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def read_frames(path: Path, first: int = 0, every: int = 1) -> Iterator[Frame]:
    """Frames `first`, `first + every` and so on. A lost frame keeps its place and its number."""
    with _open(path) as stream:
        start, has_picture = None, False
        frames = _decode(stream)
        if stream.container.format.name == "mpegts":
            frames = _with_gaps_filled(frames)
        for number, (timestamp, frame) in enumerate(frames):
            time = number / _rate(stream) if timestamp is None else timestamp * stream.time_base
            start = time if start is None else start
            is_intact = frame is not None and not frame.is_corrupt
            has_picture |= is_intact
            if number >= first and (number - first) % every == 0:
                picture = attempt(path, _upright_picture, frame) if is_intact else None
                yield Frame(picture, float(time - start))
        if not has_picture:
            raise BadFile(path, "has no frames that can be decoded. Copy it again or remove it.")


def recording_time(path: Path) -> datetime | None:
    """When the video began, if the file says."""
    with _open(path) as stream:
        tags = stream.container.metadata
    # Apple's own tag survives trimming and sharing, which reset the usual one.
    for key in ("com.apple.quicktime.creationdate", "creation_time"):
        with suppress(KeyError, ValueError):
            if (time := datetime.fromisoformat(tags[key])).year > 1970:  # or else it is unset
                return time
    return None


def _decode(stream: Any) -> Iterator[tuple[int | None, Any]]:
    """Each frame's timestamp and PyAV frame in display order, with None for a frame that is lost.

    After a bad packet and until the next key frame, a decoder may drop or reorder frames without
    an error. Each packet in that stretch therefore reserves a place, for its frame to fill.
    """
    import av

    stream.codec_context.thread_type = "SLICE"  # frame threads report an error some packets late
    places: dict[int, Any] = {}
    is_damaged = False
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
            is_damaged &= not packet.is_keyframe
        except av.FFmpegError:
            frames, is_damaged = [], True
            if packet.pts is None and packet.size:
                yield None, None
        if is_damaged and packet.pts is not None and not packet.is_discard:
            places.setdefault(packet.pts, None)
        for frame in frames:
            if places and frame.pts is not None and places.get(frame.pts) is None:
                places[frame.pts] = frame
            else:
                yield frame.pts, frame
        while places and (places[oldest := min(places)] is not None or len(places) > _MOST_DELAYED):
            yield oldest, places.pop(oldest)
    yield from sorted(places.items())


def _with_gaps_filled(frames: Iterable[tuple[int | None, Any]]) -> Iterator[tuple[int | None, Any]]:
    """Add None for the frames missing from a short gap in otherwise evenly spaced timestamps.

    A transport stream has no index of its frames, so a damaged frame vanishes without an error.
    """
    recent: deque[int] = deque(maxlen=4)
    for timestamp, frame in frames:
        if timestamp is not None:
            steps = {later - earlier for earlier, later in pairwise(recent)}
            if len(recent) == recent.maxlen and len(steps) == 1 and (step := steps.pop()) > 0:
                count, rest = divmod(timestamp - recent[-1], step)
                for _ in range(count - 1 if not rest and count <= _MOST_DELAYED else 0):
                    recent.append(recent[-1] + step)
                    yield recent[-1], None
            recent.append(timestamp)
        yield timestamp, frame


def _upright_picture(frame: Any) -> Image.Image:
    return Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)


@contextmanager
def video_writer(
    path: Path, like: Path, every: int = 1
) -> Iterator[Callable[[NDArray[np.uint8]], None]]:
    """Give a function that adds an HWC RGB frame to an MP4 with the frame rate of `like`.

    Each frame lasts as long as `every` frames of `like`.
    """
    with _open(like) as source:
        rate = _rate(source).limit_denominator(1001) / every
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
