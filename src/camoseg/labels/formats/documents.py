"""Read text, JSON and XML files, within the limits on size and nesting."""

import io
import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from camoseg.storage.limits import MAX_LABEL_BYTES, MAX_NESTING
from camoseg.storage.problems import BadFile

_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels. Export it again."
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def read_bytes(file: Path) -> bytes:
    if file.stat().st_size > MAX_LABEL_BYTES:
        raise BadFile(file, f"is over the limit of {MAX_LABEL_BYTES:,} bytes. Export it in parts.")
    return file.read_bytes()


def read_text(file: Path) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile(file, "is not UTF-8 text. Save it again as UTF-8.") from None


def read_json(file: Path) -> Any:
    content = read_bytes(file)
    if _json_depth(content) > MAX_NESTING:
        raise BadFile(file, _TOO_DEEP)
    try:
        return json.loads(content, object_hook=_compact)
    except UnicodeDecodeError:
        raise BadFile(file, "is not UTF-8 text. Save it again as UTF-8.") from None
    except (json.JSONDecodeError, RecursionError) as error:
        raise BadFile(file, f"is not valid JSON ({error}). Export it again.") from None


def read_xml(file: Path) -> Element:
    parser = ElementTree.iterparse(io.BytesIO(read_bytes(file).lstrip()), ("start", "end"))
    depth = 0
    try:
        for event, element in parser:
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise BadFile(file, _TOO_DEEP)
            element.tag = element.tag.rpartition("}")[2]  # drop the namespace
    except DefusedXmlException:
        raise BadFile(file, "defines XML entities, which are not expanded. Remove them.") from None
    except ParseError as error:
        raise BadFile(file, f"is not valid XML ({error}). Export it again.") from None
    root: Element = element  # the last element to end
    return root


def _json_depth(content: bytes) -> int:
    """The deepest nesting of brackets outside strings, found without parsing."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~is_quote & ~np.logical_xor.accumulate(is_quote)]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))


def _compact(record: dict[str, Any]) -> dict[str, Any]:
    """Hold COCO's polygons as arrays from the start: a quarter of the memory of Python floats."""
    outlines = record.get("segmentation")
    if isinstance(outlines, list) and outlines and isinstance(outlines[0], list):
        try:
            record["segmentation"] = [np.array(outline, np.float64) for outline in outlines]
        except (TypeError, ValueError, OverflowError):
            return record  # the COCO reader will name the annotation
    return record
