"""What a column is: a measurement, text, or numbers that only label the rows.

Files, frames and Dask all ask here, about their first rows. docs/files.md lists the rules.
Their numbers are conventions, each with a test on either side of it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from closefit.errors import listing
from closefit.types import Floats, Mask
from .cells import Cell, as_text, is_almost_a_number, is_below_limit

SAMPLE_ROWS = 200
"""So many first rows decide what a column is."""

# The roles of numeric columns that are not fitted, as they end "Not fitted, as …".
EMPTY = "empty"
INDEX = "an index"
COUNTER = "a counter"
ID = "an id"
CODE = "a code"
TIME = "a time"
BESIDE_VECTORS = "carried beside vectors"
BESIDE_SPECTRUM = "no part of the spectrum"
REFERENCE = "a reference value"
SET_ASIDE = (BESIDE_SPECTRUM, REFERENCE)
"""The roles of true measurements, which cannot name a row."""

# Patterns for names, as `words_of` spells them.
_THINGS = (
    "point|pt|pnt|sample|specimen|subject|patient|participant|respondent|station|site|well|batch|"
    "lot|lab|serial|item|customer|user|account|row|record|obs|observation|plot|trial|scan|case"
)
_ID = re.compile(
    r"(.* )?(id|uid|idx|key|pk|#)|id (?![cm]?m$)[^(\[]*|rownames?|"
    rf"({_THINGS})( ?(no|nr|num|number|index|name|id))?"
)
_ID_EVEN_WITH_DECIMALS = re.compile(rf"({_THINGS}) ?id")
_ID_IF_DISTINCT = re.compile(
    r"no|nr|num|number|name|index|level 0|pid|pn|pkt|punkt|fid|oid|objectid|vial|barcode"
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
_QUANTITY = re.compile(
    r"[xyzt]\d*|.*[(\[].*|(.* )?(time|year|yr|month|week|day|hour|h|minute|min|second|sec|s|age|"
    r"dose|conc|concentration|depth|distance|length|height|temp|temperature|wavelength|nm|mm|cm|m|"
    r"channel|step|cycle|count|size|level|load|position|ph)s?( .*)?"
)
_DEFAULT_NAME = re.compile(r"(column )?\d+")
"""A frame that was made from an array has such names: its numbers alone make no clock."""

_INDEX_TITLE = re.compile(r"|Unnamed: 0|__index_level_\d+__")
"""What pandas writes above its index: nothing, or one of two names."""
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNREADABLE = re.compile(r"[-+]?\d+[.,]\d+ ?(±|\+/-|[a-zµ]{1,4}$)|-?\d+°|\[ ?-?\d+\.\d\S*[, ]")
"""A measurement that cannot be read: with letters after it, in degrees and minutes, or a list."""

_LEAST_UNREADABLE = 2
"""So many different unreadable measurements make a column numeric, if they are most of its text."""
_MOST_STRAY_WORDS = 3
"""Marks such as "trace" may outnumber the values, but are of few kinds, where names are many."""
_LEAST_DECIMALS = 3
"""So many different numbers with decimals show measurements among such marks."""

_UNIX_SECONDS = (9e8, 2.2e9)
"""The Unix times from 1998 to 2039."""
_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_EARLIEST, _LATEST = np.multiply.outer(_UNIX_SECONDS, _TICKS_PER_SECOND)[..., None]
_MOST_CLOCK_RANGE = 0.2
"""A clock moves by less than this share of its reading, where a sorted measurement does not."""
_LEAST_SERIAL_DATE = 1e4
"""A spreadsheet's dates are days since 1900, so they pass this in 1927."""

_LEAST_RISING = 5
"""Fewer values are often in order by chance."""
_LEAST_UNIT_STEPS = 0.7
"""A counter rises by 1 in more than this share of its steps, as rows may have been deleted."""
_LEAST_SHUFFLED = 20
"""Fewer measured whole numbers may well be distinct and consecutive by chance."""
_LEAST_NUMBERED = 8
"""The rows from which a rising first column, in a file without a header, numbers the rows."""
_YEARS = (1800, 2100)
"""Consecutive whole numbers between these are years, which are measurements."""

_LEAST_CHANNELS = 10
"""Fewer numbered names, such as x1 to x9, are ordinary columns and no spectrum."""
_DATES_CHECKED = 9
"""So many first cells tell whether labels are dates."""


def kind_of(cells: Sequence[Cell], kinds: str) -> str:
    """A column's kind: n for numbers, t for text, and _ where these cells do not tell.

    Stray words never make numbers a label: they are refused one by one when they are read.

    Args:
        cells: The column's first cells.
        kinds: A letter for each cell, from `Syntax.kinds`.
    """
    numbers = [cell for cell, kind in zip(cells, kinds, strict=True) if kind == "n"]
    texts = [str(cell) for cell, kind in zip(cells, kinds, strict=True) if kind == "t"]
    unreadable = {text for text in texts if _UNREADABLE.match(text)}
    if len(unreadable) >= _LEAST_UNREADABLE and 2 * len(unreadable) > len(texts):
        return "n"
    if not numbers:
        if not all(map(is_below_limit, texts)):
            return "t"
        if any(text.startswith(("<", "≤")) for text in texts):
            return "n"
        return "_"  # ND is "not detected", but also North Dakota
    words = [text for text in texts if not is_almost_a_number(text)]
    if 2 * len(words) <= len(numbers) + len(texts):
        return "n"
    decimals = {cell for cell in numbers if not as_text(cell).isdecimal()}
    if len(set(words)) <= _MOST_STRAY_WORDS and len(decimals) >= _LEAST_DECIMALS:
        return "n"
    return "t"


class _Column(NamedTuple):
    """What is known of a numeric column that may be a label."""

    title: str | None
    values: Floats
    """Its first values, without the missing ones."""
    is_first: bool
    is_whole: bool
    is_stored_as_integer: bool
    is_in_unix_range: bool


class _Table(NamedTuple):
    """What a column's role depends on among the other columns."""

    is_wide: bool
    """Whether there are over two columns. Of two, one that only counts is the x of a line."""
    is_all_whole: bool
    has_one_unix_column: bool


def guess_labels(titles: Sequence[str | None], head: Floats, integer: Mask) -> dict[int, str]:
    """The numeric columns that are no measurements, by position, and what each seems to be.

    Args:
        titles: The columns' names: "" where the header has a blank, and None if there is no header.
        head: The first rows.
        integer: Which columns are stored as integers, or typed without a decimal mark.
    """
    head = head[:SAMPLE_ROWS]
    present = ~np.isnan(head)
    filled = present.any(axis=0)
    whole = filled & ((head == np.round(head)) | ~present).all(axis=0)
    low = np.fmin.reduce(head, initial=np.inf)
    high = np.fmax.reduce(head, initial=-np.inf)
    in_unix_range = filled & ((low >= _EARLIEST) & (high <= _LATEST)).any(axis=0)
    may_be_date = filled & (low > _LEAST_SERIAL_DATE)

    roles = {j: ID for j, title in enumerate(titles) if title and _is_surely_an_id(title)}
    candidates = np.flatnonzero(whole | may_be_date).tolist()
    if not candidates:
        return roles
    table = _Table(
        is_wide=len(titles) > 2,
        is_all_whole=bool(whole.all()),
        has_one_unix_column=np.count_nonzero(in_unix_range) == 1,
    )
    for j in candidates:
        column = _Column(
            title=titles[j],
            values=head[present[:, j], j],
            is_first=j == 0,
            is_whole=whole[j],
            is_stored_as_integer=integer[j],
            is_in_unix_range=in_unix_range[j],
        )
        role = _role_of(column, table)
        if role:
            roles[j] = role
    return roles


def _is_surely_an_id(title: str) -> bool:
    """Whether a name, such as "Sample ID", marks an id even with decimals: 47.1 is a replicate."""
    if title[-2:].lower() != "id":  # spares wide tables the pattern
        return False
    return bool(_ID_EVEN_WITH_DECIMALS.fullmatch(words_of(title)))


def _role_of(column: _Column, table: _Table) -> str | None:
    """What a column seems to be, or None for a measurement. The first rule that applies decides."""
    title = column.title
    name = words_of(title or "")
    distinct = len(np.unique(column.values))
    is_distinct = distinct == len(column.values)

    if title is not None and _INDEX_TITLE.fullmatch(title):
        if column.is_whole and is_distinct and (title or column.is_first):
            return INDEX
        return None
    # Missing values turn pandas' integers into floats, so whole floats count unless constant.
    if column.is_whole and (column.is_stored_as_integer or distinct > 1):
        if _ID.fullmatch(name) or (is_distinct and _ID_IF_DISTINCT.fullmatch(name)):
            return ID
        if _CODE.fullmatch(name):
            return CODE
    if _DATE.fullmatch(name) or _is_unix_time(column, name, table):
        return TIME
    if is_distinct and not _QUANTITY.fullmatch(name) and _is_counter(column, table):
        return COUNTER
    return None


def _is_unix_time(column: _Column, name: str, table: _Table) -> bool:
    """Whether a column holds Unix times, by its name or because it alone ticks like a clock."""
    if not column.is_in_unix_range:
        return False
    if _TIME.fullmatch(name):
        return True
    if not (table.is_wide and table.has_one_unix_column) or _DEFAULT_NAME.fullmatch(name):
        return False
    values = column.values
    return _is_rising(values) and bool(np.ptp(values) < _MOST_CLOCK_RANGE * values[0])


def _is_counter(column: _Column, table: _Table) -> bool:
    """Whether a column of distinct numbers only counts the rows, in order or shuffled."""
    if not (table.is_wide and column.is_whole and column.is_stored_as_integer):
        return False
    values = column.values
    is_rising = _is_rising(values)
    leads_bare_numbers = column.title is None and column.is_first and not table.is_all_whole
    if leads_bare_numbers and is_rising and len(values) >= _LEAST_NUMBERED:
        return True
    if _YEARS[0] < values.min() and values.max() < _YEARS[1]:
        return False
    if is_rising and np.mean(np.diff(values) == 1) > _LEAST_UNIT_STEPS:
        return True
    return len(values) >= _LEAST_SHUFFLED and bool(np.ptp(values) < len(values))


def _is_rising(values: Floats) -> bool:
    if len(values) < _LEAST_RISING:
        return False
    steps = np.diff(values)
    return bool((steps >= 0).all() and steps.any())


def row_name_rank(title: str) -> int:
    """Higher for a label that is more surely an id or a name, and not a group that rows share."""
    words = words_of(title)
    if _ROW_NAME.fullmatch(words):
        return 2
    if _NUMBERED.fullmatch(words):
        return 1
    return 0


def words_of(title: str) -> str:
    """A name as lower-case words: sampleID, Sample_Id and "Sample id." all read "sample id"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?=#)", " ", title)
    return " ".join(re.split(r"[\s_.:-]+", spaced.lower())).strip()


def left_out_columns(guessed: Mapping[str, str]) -> list[str]:
    """A sentence for each reason why numeric columns take no part."""
    by_role: dict[str, list[str]] = {}
    for name, role in guessed.items():
        by_role.setdefault(role, []).append(name)
    return [f"Not fitted, as {role}: {listing(names)}." for role, names in by_role.items()]


def spectrum_among(names: Sequence[str]) -> list[str]:
    """The channels of a spectrum, or all names if there is none.

    Channels differ only in a number, as nm900 and nm902 do, and are at least half of the names.
    """
    forms = [re.sub(r"\d+([.,]\d+)?", "0", name) for name in names]
    commonest, count = Counter(forms).most_common(1)[0]
    if count < _LEAST_CHANNELS or 2 * count < len(names):
        return list(names)
    return [name for name, form in zip(names, forms, strict=True) if form == commonest]


def is_time(name: str, cells: Sequence[object]) -> bool:
    """Whether a column of labels holds dates or times, by its first cells or by its name."""
    if cells and all(map(_is_date, cells[:_DATES_CHECKED])):
        return True
    words = words_of(name)
    return bool(_DATE.fullmatch(words) or _TIME.fullmatch(words))


def _is_date(cell: object) -> bool:
    return isinstance(cell, date | np.datetime64) or bool(_ISO_DATE.match(str(cell)))
