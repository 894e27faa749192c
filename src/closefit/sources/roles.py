"""What a column is: a measurement, text, or numbers that only label the rows.

Files, frames and Dask all ask here, about their first rows. docs/files.md lists the rules.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from closefit.errors import listing
from closefit.types import Floats, Mask
from .cells import Cell, as_text, is_almost_a_number, is_below_limit

SAMPLE_ROWS = 200
EMPTY, INDEX, COUNTER, ID = "empty", "an index", "a counter", "an id"
SET_ASIDE = BESIDE_SPECTRUM, REFERENCE = "no part of the spectrum", "a reference value"

_THINGS = (
    "point|pt|pnt|sample|specimen|subject|patient|participant|respondent|station|site|well|batch|"
    "lot|lab|serial|item|customer|user|account|row|record|obs|observation|plot|trial|scan|case"
)
_ID = re.compile(
    r"(.* )?(id|uid|idx|key|pk|#)|id (?![cm]?m$)[^(\[]*|rownames?|"
    rf"({_THINGS})( ?(no|nr|num|number|index|name|id))?"
)
_ROW_NAME = re.compile(
    r"(.* )?(id|uid|#)|name|rownames?|(sample|specimen|point) ?(no|nr|number|name|id)?"
)
_NUMBERED = re.compile(rf"({_THINGS}) ?(no|nr|num|number|name|id)|pt|pnt|lot|serial|patient")
_CODE = re.compile(
    r"(.* )?(?<!of )(code|zip|zipcode|postcode|fips)|class|category|group|cluster|label|type"
)
_DATE = re.compile(r"(.* )?(date|datetime|timestamp|time stamp|datum)( .*)?")
_TIME = re.compile(r"(.* )?(time|epoch|ts|unix|utc|created|updated)( .*)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_QUANTITY = re.compile(
    r"[xyzt]\d*|.*[(\[].*|(.* )?(time|year|yr|month|week|day|hour|h|minute|min|second|sec|s|age|"
    r"dose|conc|concentration|depth|distance|length|height|temp|temperature|wavelength|nm|mm|cm|m|"
    r"channel|step|cycle|count|size|level|load|position|ph)s?( .*)?"
)
_NUMBERING = re.compile(
    r"no|nr|num|number|name|index|level 0|pid|pn|pkt|punkt|fid|oid|objectid|vial|barcode"
)
"""Names of an id only where no value repeats."""
_READING = re.compile(r"[-+]?\d+[.,]\d+ ?(±|\+/-|[a-zµ]{1,4}$)|-?\d+°|\[ ?-?\d+\.\d\S*[, ]")
"""A measurement that cannot be read: with letters after it, in degrees and minutes, or a list."""
_DEFAULT = re.compile(r"(column )?\d+")
"""A frame that was made from an array has such names: its numbers alone make no clock."""
_EPOCHS = 10.0 ** np.arange(0, 10, 3)[:, None] * [9e8, 2.2e9]
"""1998 to 2039, in seconds and in their thousandths down to nanoseconds."""


def kind_of(cells: Sequence[Cell], kinds: str) -> str:
    """n for a column of numbers, t for text, and _ where these cells do not tell.

    Stray words never make numbers a label: they are refused one by one when they are read.
    """
    numbers = [cell for cell, kind in zip(cells, kinds, strict=True) if kind == "n"]
    words = [cell for cell, kind in zip(cells, kinds, strict=True) if kind == "t"]
    others = [word for word in words if not is_almost_a_number(word)]
    if 2 * len({word for word in words if _READING.match(str(word))}) > max(len(words), 3):
        return "n"
    if not numbers:
        if not all(map(is_below_limit, words)):
            return "t"
        return "n" if any(str(word)[0] in "<≤" for word in words) else "_"  # ND is also a state
    if len(numbers) + len(words) >= 2 * len(others):
        return "n"
    # A few marks such as "trace" may outnumber the values, but ids and names are many.
    decimals = {cell for cell in numbers if not as_text(cell).isdecimal()}
    return "n" if len(set(others)) <= 3 <= len(decimals) else "t"


def guess_labels(titles: Sequence[str | None], head: Floats, integer: Mask) -> dict[int, str]:
    """The numeric columns that are no measurements, by position, and what each seems to be.

    Args:
        titles: Their names: "" where the header has a blank, and None if there is no header.
        head: Their first rows.
        integer: Which are stored as integers, or typed without a decimal mark.
    """
    head = head[:SAMPLE_ROWS]
    present = ~np.isnan(head)
    whole = ((head == np.round(head)) | ~present).all(axis=0) & present.any(axis=0)
    low, high = np.fmin.reduce(head, initial=np.inf), np.fmax.reduce(head, initial=-np.inf)
    epoch = ((low >= _EPOCHS[:, :1]) & (high <= _EPOCHS[:, 1:])).any(axis=0) & (low <= high)
    dated = (low > 1e4) & (low <= high)  # as a spreadsheet's serial numbers are
    # Of two columns, one that only counts is the x of a line.
    by_values, found = len(titles) > 2, {}
    lone_epoch = by_values and epoch.sum() == 1
    for j, title in enumerate(titles):
        if (
            title
            and title[-2:].lower() == "id"
            and re.fullmatch(rf"({_THINGS}) ?id", words_of(title))
        ):
            found[j] = ID  # even with decimals, as 47.1 for a replicate
    for j in np.flatnonzero(whole | epoch | dated).tolist():
        title, values = titles[j], head[present[:, j], j]
        name = words_of(title or "")
        steps, distinct = np.diff(values), len(np.unique(values)) == len(values)
        rising = len(values) > 4 and (steps >= 0).all() and steps.any()
        ticks = lone_epoch and rising and _is_steady(values) and not _DEFAULT.fullmatch(name)
        coded = whole[j] and (integer[j] or steps.any())  # gaps turn pandas' integers into floats
        if title is not None and re.fullmatch(r"|Unnamed: 0|__index_level_\d+__", title):
            if whole[j] and distinct and (title or not j):
                found[j] = INDEX
        elif coded and (_ID.fullmatch(name) or (distinct and _NUMBERING.fullmatch(name))):
            found[j] = ID
        elif coded and _CODE.fullmatch(name):
            found[j] = "a code"
        elif _DATE.fullmatch(name) or (epoch[j] and (_TIME.fullmatch(name) or ticks)):
            found[j] = "a time"
        elif by_values and whole[j] and integer[j] and distinct and not _QUANTITY.fullmatch(name):
            numbered = title is None and not j and rising and len(values) > 7 and not whole.all()
            if numbered or _counts(values):
                found[j] = COUNTER
    return found


def row_name_rank(title: str) -> int:
    """Higher for a label that is more surely an id or a name, and not a group that rows share."""
    words = words_of(title)
    return 2 if _ROW_NAME.fullmatch(words) else int(bool(_NUMBERED.fullmatch(words)))


def words_of(title: str) -> str:
    """sampleID, Sample_Id and "Sample id." all read "sample id"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?=#)", " ", title)
    return " ".join(re.split(r"[\s_.:-]+", spaced.lower())).strip()


def _counts(values: Floats) -> bool:
    """Whether distinct whole numbers are consecutive, in order or shuffled, and are not years."""
    steps = np.diff(values)
    in_order = len(values) > 4 and (steps > 0).all() and np.mean(steps == 1) > 0.7
    shuffled = len(values) >= 20 and np.ptp(values) < len(values)
    return bool(in_order or shuffled) and not 1800 < values.min() <= values.max() < 2100


def _is_steady(values: Floats) -> bool:
    """A clock moves by a sliver of its reading, where a sorted measurement does not."""
    return bool(np.ptp(values) < 0.2 * values[0])


def left_out_columns(guessed: Mapping[str, str]) -> list[str]:
    """A sentence for each reason why numeric columns take no part."""
    return [
        f"Not fitted, as {why}: {listing([name for name in guessed if guessed[name] == why])}."
        for why in dict.fromkeys(guessed.values())
    ]


def spectrum_among(names: Sequence[str]) -> list[str]:
    """The names that differ only in a number, such as nm900, if they are ten or more and most."""
    forms = [re.sub(r"\d+([.,]\d+)?", "0", name) for name in names]
    form, count = Counter(forms).most_common(1)[0]
    members = [name for name, own in zip(names, forms, strict=True) if own == form]
    return members if count >= max(10, len(names) / 2) else list(names)


def is_time(name: str, cells: Sequence[object]) -> bool:
    """Whether a column of labels holds dates or times."""
    dated = all(
        isinstance(cell, date | np.datetime64) or _ISO.match(str(cell)) for cell in cells[:9]
    )
    return (dated and bool(cells)) or any(rule.fullmatch(words_of(name)) for rule in (_DATE, _TIME))
