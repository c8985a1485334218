"""What the server refuses, and what it serves."""

import http.client
import io
import json
import socket
from urllib.parse import urlsplit

import numpy as np
import pytest
from made import save
from PIL import Image

import camoseg
from camoseg.annotation.guard import MAX_REQUEST_BYTES
from camoseg.annotation.server import listen, serving


@pytest.fixture
def address(sitting, images):
    ramp = np.add.outer(np.arange(1500) // 6, np.zeros(2600)).astype(np.uint8)
    save(images / "large.png", ramp, compress_level=1)
    save(images / "notes.csv", "not,given")
    with listen(0) as listener, sitting() as annotator, serving(annotator, listener) as address:
        yield urlsplit(address)


def ask(address, path, body=None, **headers):
    """A path that starts with a slash lacks the secret."""
    connection = http.client.HTTPConnection(address.netloc, timeout=60)
    whole = path if path.startswith("/") else address.path + path
    connection.request("GET" if body is None else "POST", whole, body, headers)
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


def test_only_the_page_with_the_secret_is_answered(address):
    assert address.hostname == "127.0.0.1"
    status, _, headers = ask(address, "")
    assert (status, headers["Content-Security-Policy"][:18]) == (200, "default-src 'self'")
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(address, "api/images/0/skip", "{}", **tunnel)[0] == 200
    refused = [
        ask(address, "/"),
        ask(address, "/api/state"),
        ask(address, f"{address.path[:-2]}/api/state"),
        ask(address, "/%C3%A9/api/state"),
        ask(address, "api/state", Host="example.test"),
        ask(address, "api/state", Host=f"127.0.0.1.example.test:{address.port}"),
        ask(address, "api/images/1/skip", "{}", Origin="http://example.test"),
        ask(address, "api/images/1/skip", "{}", Origin="http://127.0.0.1:1"),
        ask(address, "api/images/1/skip", "{}", Origin="null"),
    ]
    assert [status for status, *_ in refused] == [403] * len(refused)
    assert not any(address.path.strip("/").encode() in content for _, content, _ in refused)
    assert json.loads(ask(address, "api/images/1")[1])["status"] == "open"


def test_no_request_can_name_a_file(address, images):
    paths = [
        "../routes.py",
        "%2e%2e/routes.py",
        "api/images/notes.csv",
        f"api/images/{images}/000.png",
    ]
    assert [ask(address, path)[0] for path in paths] == [404] * len(paths)
    assert ask(address, "api/images/5/overview")[0] == 422
    assert ask(address, "api/images/-1/overview")[0] == 404


def test_bad_requests_are_refused_and_save_nothing(address):
    label = json.loads(ask(address, "api/images/0")[1])["label"]
    shape = {"class": "frog", "by": "person", "runs": [0, 48 * 64]}
    bodies = [
        "{",
        "[" * 100_000,
        json.dumps({"version": [0, ""]}),
        *(
            json.dumps({"version": [0, ""], "label": label | change})
            for change in (
                {"objects": []},
                {"objects": [shape | {"runs": [0, 10**15]}]},
                {"objects": [shape | {"runs": [0.5, 3071.5]}]},
                {"objects": [shape | {"class": ""}]},
                {"objects": [shape], "size": [64, 48]},
            )
        ),
    ]
    assert {ask(address, "api/images/0/label", body)[0] for body in bodies} == {400, 422}
    too_long = {"Content-Length": str(MAX_REQUEST_BYTES + 1)}
    assert ask(address, "api/images/0/label", "", **too_long)[0] == 413
    assert json.loads(ask(address, "api/images/0")[1])["version"] == [0, ""]


def test_a_large_photo_comes_as_an_overview_and_tiles(address):
    def picture(path):
        return Image.open(io.BytesIO(ask(address, f"api/images/4/{path}")[1])).convert("L")

    assert picture("overview").size == (2048, 1182)
    assert picture("thumbnail").size == (320, 185)
    corner = picture("tiles/0/5/2")
    assert corner.size == (40, 476)
    assert corner.getpixel((0, 2)) == pytest.approx(1026 // 6, abs=1)
    assert picture("tiles/1/0/1").getpixel((0, 1)) == pytest.approx(1026 // 6, abs=1)
    assert ask(address, "api/images/4/tiles/0/6/0")[0] == 422


def test_a_port_in_use_is_named_before_anything_is_written(images, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(camoseg.CamosegError, match=f"Port {port} cannot be used"):
            camoseg.annotate(images, out=tmp_path / "labels", port=port)
    assert not (tmp_path / "labels").exists()
