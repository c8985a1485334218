"""Pascal VOC's box XML. Its palette masks are read as any mask folder is."""

from pathlib import Path
from xml.etree.ElementTree import Element

from camoseg.labels.formats.entry import Entry, Reading
from camoseg.labels.shapes import Box, pixel_size, points


def recognises(root: Element) -> bool:
    return root.tag == "annotation"


def read(file: Path, name: str, root: Element, reading: Reading) -> list[Entry]:
    # The file's own name comes first, since <filename> goes stale when images are renamed.
    entry = Entry(file, name, blank_is_empty=True, named_after_image=True)
    entry.alias = (root.findtext("filename") or "").strip() or None
    size = [
        float((root.findtext(f"size/{side}") or "").strip() or 0) for side in ("height", "width")
    ]
    entry.size_hw = pixel_size(*size) if all(size) else None
    for number, item in enumerate(root.findall("object"), 1):
        with reading.problems.reading(file, f"object {number}"):
            sides = [item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
            if None in sides:
                raise ValueError("it needs a <bndbox> with xmin, ymin, xmax and ymax")
            # The original set counts pixels from 1 and most tools from 0. Read as they stand,
            # the corners are within a pixel for both.
            box = Box((item.findtext("name") or "object").strip(), points(sides))
            confidence = item.findtext("score") or item.findtext("confidence") or ""
            reading.add(entry, [box], confidence.strip())
    return [entry]
