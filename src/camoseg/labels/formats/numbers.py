"""Numbers as spreadsheets write them, with either decimal mark and with thousands separators."""

import re
import unicodedata
from collections.abc import Collection

NO_VALUE = frozenset({"", "na", "n/a", "nan", "null", "none", "-"})

_GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


def thousands_mark(cells: Collection[str]) -> str:
    """The mark that separates thousands in a table: the one that no cell uses for decimals.

    Empty if both mark decimals. Raises `ValueError` if a cell such as 1,234 can mean either.
    """
    decimal_marks = set()
    for cell in cells:
        last = re.search(r"([.,])\d+$", cell)
        if last and not _GROUPED[last[1]].fullmatch(cell):
            decimal_marks.add(last[1])
    if not decimal_marks and (unclear := next((cell for cell in cells if "," in cell), None)):
        raise ValueError(f"the comma in {unclear} may mark thousands or decimals")
    return "".join({".", ","} - (decimal_marks or {"."}))


def parse_number(cell: str, thousands: str) -> float | None:
    """None for a cell without a value. A percentage becomes a fraction."""
    text = unicodedata.normalize("NFKC", cell).lower()
    if text in NO_VALUE:
        return None
    text = re.sub(rf"(?<=\d)[ '{thousands}](?=\d{{3}}(?!\d))", "", text) if text[0] != "0" else text
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        raise ValueError(f"{cell!r} is not a number") from None
