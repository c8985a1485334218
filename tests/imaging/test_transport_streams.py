import av
import pytest
from made import photo

from camoseg.imaging.video import read_frames


@pytest.mark.parametrize(("name", "lost"), [("a.m2ts", [6, 7]), ("a.mp4", [])])
def test_only_a_transport_stream_loses_frames_without_a_trace(tmp_path, name, lost):
    """An MP4 lists its frames, so a gap there is a change of frame rate."""
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream("h264", 10, {"g": "1"}, width=64, height=48)
        frames = [av.VideoFrame.from_ndarray(photo(n)[0], format="rgb24") for n in range(12)]
        packets = [packet for frame in (*frames, None) for packet in stream.encode(frame)]
        container.mux(packets[:6] + packets[8:])
    read = list(read_frames(tmp_path / name))
    assert [n for n, frame in enumerate(read) if frame.picture is None] == lost
    assert len(read) == 10 + len(lost)
    assert read[-1].seconds == pytest.approx(1.1)
