"""Telling a column that describes its rows from one that names, dates or labels them."""

import re

_LABEL = re.compile(r"labels?|class|target|truth|cluster( \d+)?")
_ID = re.compile(
    r"(.* )?(ids?|idx)( \d+)?|id .*|index|row( ?names?)?|#|unnamed .*|index level \d+"
    r"|null dask index"
)
# These name a measure where it has few values, as in "room number" or "key".
_CODE = re.compile(
    r"(.* )?(no|nr|key|serial|sku|zip|phone|identifier)|.*(number|num|nbr|code)|\S{4,}(no|nr|key)"
)
_ENDS_IN_ID = re.compile(  # words that do so by themselves
    r".*(acid|paid|lipid|valid|steroid|thyroid|noid|ploid|fluid|humid|liquid|solid|hybrid|rapid)"
    r"|(.* )?(aid|bid|covid|grid|kid|lid|mid|void)"
)
_DATE_NAME = re.compile(r"date .*|(?!.*\bto )(.* )?(date|timestamp)")  # but not "spent to date"
_WHOLE = re.compile(r"-?[0-9]+([.,]0*)?")
_DIGITS_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(r?uary|ch|il|e|y|ust|[eo]m?ber)?"
_TEXT_DATE = re.compile(
    rf"(?i)(\d+([-/.])\d\d?\2\d+|\d{{4}}-\d\d\b|\d\d?:\d\d|(\d\d?[-. ]+)?{_MONTH}[-., ]+\d\d?).*"
)
_SERIAL_DAYS = range(30_000, 60_000)  # as spreadsheets count them, from 1982 to 2064
_MANY = 20  # values, from which whole numbers look like no count or rating


def _words(name: str) -> str:
    """``customerID``, ``Customer-Id`` and ``CUSTOMER_ID`` are all "customer id"."""
    return " ".join(re.findall(r"[^\W_]+|[#№]", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _role_by_name(name: str) -> str | None:
    words = _words(name)
    if _LABEL.fullmatch(words):
        return "labels"
    is_joined = words.endswith("id") and not _ENDS_IN_ID.fullmatch(words)
    return "ids" if is_joined or _ID.fullmatch(words) else None


def why_no_category(name: str, cells: list[str]) -> str | None:
    """Why a column of text with these first filled ``cells`` does not describe its rows."""
    is_dated = cells and all(map(_TEXT_DATE.fullmatch, cells))
    return _role_by_name(name) or ("dates" if is_dated else None)


def why_no_measure(name: str, cells: list[str], is_first: bool) -> str | None:
    """Why a column of numbers with these first filled ``cells`` does not describe its rows."""
    if not cells or not all(map(_WHOLE.fullmatch, cells)):
        return None
    if role := _role_by_name(name):
        return role
    words, values = _words(name), [int(re.split("[.,]", cell)[0][:100]) for cell in cells]
    is_varied = len(set(values)) > min(_MANY, len(values) - 1)
    if (is_first and not name) or (
        is_varied and (_CODE.fullmatch(words) or words[-1:] in ("#", "№"))
    ):
        return "ids"
    is_long = len(values) >= (5 if is_first and values[0] in (0, 1) else _MANY)
    if is_long and is_first and values == list(range(values[0], values[0] + len(values))):
        return "row numbers"
    if any(re.fullmatch(r"0[0-9]+", cell) for cell in cells):
        return "codes with leading zeros"
    if any(abs(value) >= 10**15 for value in values):
        return "codes of 16 digits or more"
    is_serial = "day" in words.split() and all(value in _SERIAL_DAYS for value in values)
    if is_serial or _DATE_NAME.fullmatch(words) or all(map(_DIGITS_DATE.fullmatch, cells)):
        return "dates"
    return None
