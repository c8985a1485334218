"""The page's requests, each a thin layer over `Annotator` and `Sheet`.

Images are named by their numbers, so no request can name a file. The page holds the label that is
being edited and sends what is needed of it, so the server keeps nothing for a tab.
"""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from camoseg.annotation import gallery, pictures
from camoseg.annotation.annotator import Annotator
from camoseg.annotation.label import Label, Shape
from camoseg.annotation.sheet import Sheet
from camoseg.annotation.store import Conflict, Version
from camoseg.dataset.holdout import FEWEST_TO_SCORE
from camoseg.errors import CamosegError
from camoseg.imaging.colours import css_colour
from camoseg.imaging.geometry import BoxXYXY

Json = dict[str, Any]

_PAGE = Path(__file__).with_name("page")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_SPARE_COLOURS = 8  # for classes that only the open image has
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, RecursionError)


def routes(annotator: Annotator) -> list[Route]:
    api, image = _Api(annotator), "/images/{number:int}"
    reading: dict[str, Callable[..., Json | bytes]] = {
        "/state": api.state,
        "/next": api.next,
        "/images": api.search,
        image: api.open,
        f"{image}/proposal": api.proposal,
        f"{image}/overview": api.overview,
        f"{image}/thumbnail": api.thumbnail,
        f"{image}/tiles/{{level:int}}/{{column:int}}/{{row:int}}": api.tile,
    }
    writing: dict[str, Callable[..., Json | bytes]] = {
        f"{image}/look": api.look,
        f"{image}/outline": api.outline,
        f"{image}/draft": api.draft,
        f"{image}/label": api.save,
        f"{image}/skip": api.skip,
        "/classes": api.add_class,
        "/training/start": api.start_training,
        "/training/stop": api.stop_training,
    }
    files = {f"/{file.name}": file for file in _PAGE.iterdir() if file.suffix in _TYPES}
    return [
        *(Route(path, _file(file)) for path, file in (files | {"/": files["/index.html"]}).items()),
        *(Route(f"/api{path}", _endpoint(handler)) for path, handler in reading.items()),
        *(Route(f"/api{p}", _endpoint(h), methods=["POST"]) for p, h in writing.items()),
    ]


class _Api:
    """Each method takes the request's JSON body or its query, then the numbers in its path."""

    def __init__(self, annotator: Annotator) -> None:
        self._annotator = annotator

    def state(self, _: Json) -> Json:
        annotator = self._annotator
        if not annotator.failure:
            annotator.wake()  # a run may have finished, whose proposals are to be prepared
        return {
            "images": len(annotator.names),
            "counts": annotator.counts(),
            "classes": annotator.classes,
            "colours": list(map(css_colour, range(len(annotator.classes) + _SPARE_COLOURS))),
            "ready": annotator.is_ready,
            "failure": str(annotator.failure or ""),
            "reviewing": bool(annotator.photos.reviewed),
            "trained": annotator.model is not None,
            "quality": asdict(annotator.quality()),
            "training": asdict(annotator.trainer.state()),
            "fewest_to_score": FEWEST_TO_SCORE,
        }

    def next(self, query: Json) -> Json:
        sheet = self._annotator.next(int(query["after"]) if "after" in query else None)
        return {"image": sheet and self._described(sheet)}

    def search(self, query: Json) -> Json:
        filters = {key: query.get(key, "") for key in ("text", "status", "class_name", "order")}
        numbers = gallery.search(self._annotator, **filters)
        start = int(query.get("start", 0))
        page = numbers[start : start + gallery.PAGE]
        return {"total": len(numbers), "cards": [gallery.card(self._annotator, n) for n in page]}

    def open(self, _: Json, number: int) -> Json:
        return self._described(self._annotator.open(number))

    def proposal(self, _: Json, number: int) -> Json:
        sheet = self._sheet(number)
        sheet.propose()
        return {"source": sheet.source, "label": sheet.label.as_json()}

    def overview(self, _: Json, number: int) -> bytes:
        return self._annotator.overview(self._annotator.photos.number(number))

    def thumbnail(self, _: Json, number: int) -> bytes:
        return gallery.thumbnail(self._annotator, self._annotator.photos.number(number))

    def tile(self, _: Json, number: int, level: int, column: int, row: int) -> bytes:
        photos = self._annotator.photos
        return pictures.tile(photos.image(photos.number(number)), level, column, row)

    def look(self, body: Json, number: int) -> Json:
        self._annotator.look_at(self._annotator.photos.number(number), _box(body["visible"]))
        return {}

    def outline(self, body: Json, number: int) -> Json:
        """A new object from a box or a click, or `object` after a click."""
        photos = self._annotator.photos
        label = Label.blank(photos.image(photos.number(number)).size_hw)
        if body.get("object"):
            label = replace(label, shapes=(Shape.from_json(body["object"], label.size_hw),))
        sheet = self._sheet(number, label)
        sheet.visible_xyxy = _box(body["visible"]) if body.get("visible") else None
        if body.get("box"):
            index = sheet.add_box(_box(body["box"]), body["class"])
        else:
            x, y, is_on = body["click"]
            known = 0 if label.shapes else None
            index = sheet.add_click((x, y), known, on_object=bool(is_on), class_name=body["class"])
        return sheet.objects[index].as_json()

    def draft(self, body: Json, number: int) -> Json:
        label = Label.from_json(body["label"]) if body["label"] else None
        sheet = self._sheet(number, label, Version(*body["version"]))
        if label:
            sheet.save_draft()
        else:
            sheet.discard_draft()
        return {"version": sheet.version}

    def save(self, body: Json, number: int) -> Json:
        sheet = self._sheet(number, Label.from_json(body["label"]), Version(*body["version"]))
        if body.get("empty"):
            sheet.save_empty()
        else:
            sheet.save()
        return {"version": sheet.version, "status": self._annotator.status(number)}

    def skip(self, _: Json, number: int) -> Json:
        self._sheet(number).skip()
        return {}

    def add_class(self, body: Json) -> Json:
        self._annotator.store.add_classes([str(body["name"]).strip()])
        return self.state(body)

    def start_training(self, body: Json) -> Json:
        counts = self._annotator.counts()
        if not (counts["drawn"] or counts["accepted"] or self._annotator.photos.has_labels):
            raise CamosegError("Save a label with an object first.")
        self._annotator.trainer.start()
        return self.state(body)

    def stop_training(self, body: Json) -> Json:
        self._annotator.trainer.stop()
        return self.state(body)

    def _sheet(
        self, number: int, label: Label | None = None, version: Version | None = None
    ) -> Sheet:
        return Sheet(self._annotator, self._annotator.photos.number(number), label, version)

    def _described(self, sheet: Sheet) -> Json:
        identity = f"{self._annotator.store.identity} {sheet.image.digest} {sheet.name!a}"
        return {
            "number": sheet.number,
            "name": sheet.name,
            "key": hashlib.sha256(identity.encode()).hexdigest()[:24],  # the same after a restart
            "status": self._annotator.status(sheet.number),
            "version": sheet.version,
            "source": sheet.source,
            "label": sheet.label.as_json(),
            "tile": pictures.TILE_SIDE,
        }


def _box(values: Any) -> BoxXYXY:
    left, top, right, bottom = map(float, values)
    return left, top, right, bottom


def _file(file: Path) -> Callable[[Request], Response]:
    return lambda _: FileResponse(file, media_type=_TYPES[file.suffix])


def _endpoint(handler: Callable[..., Json | bytes]) -> Callable[[Request], Awaitable[Response]]:
    def answer(request: Request, body: bytes) -> Response:
        try:
            given = json.loads(body or "{}") if request.method == "POST" else request.query_params
            result = handler(dict(given), **request.path_params)
        except CamosegError as error:
            return _json({"error": str(error)}, 409 if isinstance(error, Conflict) else 422)
        except OSError as error:
            return _json({"error": f"{error.filename}: {error.strerror or error}."}, 507)
        except _MALFORMED as error:
            return _json({"error": f"The request is malformed: {error!r:.200}"}, 400)
        if isinstance(result, bytes):
            return Response(result, 200, {"Cache-Control": "private, max-age=3600"}, "image/jpeg")
        return _json(result, 200)

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer, request, await request.body())

    return endpoint


def _json(content: Json, status: int) -> Response:
    """In ASCII, since a file's name may not be valid Unicode."""
    return Response(json.dumps(content), status, {"Cache-Control": "no-store"}, "application/json")
