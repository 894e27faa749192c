"""What a column is: a measurement, text, or numbers that only label the rows.

Files, frames and Dask all ask here, about their first rows. docs/files.md lists the rules.
Their numbers are conventions, each with a test on either side of it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np

from closefit.errors import listing
from closefit.types import Floats, Mask
from .cells import Cell, as_text, is_almost_a_number, is_below_limit

SAMPLE_ROWS = 200  # so many first rows decide what a column is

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
SET_ASIDE = (BESIDE_SPECTRUM, REFERENCE)  # true measurements, which cannot name a row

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
_DEFAULT_NAME = re.compile(r"(column )?\d+")  # of a frame made from an array, which has no clock

_INDEX_TITLE = re.compile(r"|Unnamed: 0|__index_level_\d+__")  # what pandas writes above its index
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UNREADABLE = re.compile(r"[-+]?\d+[.,]\d+ ?(±|\+/-|[a-zµ]{1,4}$)|-?\d+°|\[ ?-?\d+\.\d\S*[, ]")
"""A measurement that cannot be read: with letters after it, in degrees and minutes, or a list."""

# Counts of different cells, which show measurements among text.
_LEAST_UNREADABLE = 2  # if they are also most of the text
_MOST_STRAY_WORDS = 3  # marks such as "trace" may outnumber the values, but are of few kinds
_LEAST_DECIMALS = 3  # numbers with decimals, among such marks

_UNIX_SECONDS = (9e8, 2.2e9)  # 1998 to 2039
_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_EARLIEST, _LATEST = np.multiply.outer(_UNIX_SECONDS, _TICKS_PER_SECOND)[..., None]
_MOST_CLOCK_RANGE = 0.2  # as a share of its reading; a sorted measurement moves further
LEAST_SERIAL_DATE = 1e4  # a spreadsheet counts days since 1900, and passes this in 1927
_DATES_CHECKED = 9

_LEAST_RISING = 5  # fewer values are often in order by chance
_LEAST_UNIT_STEPS = 0.7  # the share of a counter's steps that are 1, as rows may have been deleted
_LEAST_SHUFFLED = 20  # fewer whole numbers may well be distinct and consecutive by chance
_LEAST_NUMBERED = 8  # rows, from which a rising first column without a header numbers them
_YEARS = (1800, 2100)  # consecutive years are measurements

_LEAST_CHANNELS = 10  # fewer numbered names, such as x1 to x9, are no spectrum


def kind_of(cells: Sequence[Cell], kinds: str) -> str:
    """A column's kind: n for numbers, t for text, and _ where these cells do not tell.

    `kinds` has a letter for each of the cells, from `Syntax.kinds`. Stray words never make numbers
    a label: they are refused one by one when they are read.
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
    may_be_date = filled & (low > LEAST_SERIAL_DATE)
    is_wide = len(titles) > 2  # of two columns, one that only counts is the x of a line
    has_lone_clock = is_wide and np.count_nonzero(in_unix_range) == 1
    is_all_whole = whole.all()

    def role_of(j: int) -> str | None:
        """None for a measurement. The first rule that applies decides."""
        title = titles[j]
        name = words_of(title or "")
        values = head[present[:, j], j]
        distinct = len(np.unique(values))
        is_key = whole[j] and distinct == len(values)

        if title is not None and _INDEX_TITLE.fullmatch(title):
            if is_key and (title or j == 0):
                return INDEX
            return None
        # Missing values turn pandas' integers into floats, so whole floats count unless constant.
        if whole[j] and (integer[j] or distinct > 1):
            if _ID.fullmatch(name) or (is_key and _ID_IF_DISTINCT.fullmatch(name)):
                return ID
            if _CODE.fullmatch(name):
                return CODE
        if _DATE.fullmatch(name) or (in_unix_range[j] and _TIME.fullmatch(name)):
            return TIME
        if in_unix_range[j] and has_lone_clock and _ticks_like_a_clock(name, values):
            return TIME
        if is_wide and is_key and integer[j] and not _QUANTITY.fullmatch(name):
            leads_bare_numbers = title is None and j == 0 and not is_all_whole
            if _counts_rows(values, leads_bare_numbers):
                return COUNTER
        return None

    roles = {j: ID for j, title in enumerate(titles) if title and _is_surely_an_id(title)}
    for j in np.flatnonzero(whole | may_be_date).tolist():
        role = role_of(j)
        if role:
            roles[j] = role
    return roles


def _is_surely_an_id(title: str) -> bool:
    """Whether a name, such as "Sample ID", marks an id even with decimals: 47.1 is a replicate."""
    if title[-2:].lower() != "id":  # spares wide tables the pattern
        return False
    return bool(_ID_EVEN_WITH_DECIMALS.fullmatch(words_of(title)))


def _ticks_like_a_clock(name: str, values: Floats) -> bool:
    is_steady = bool(np.ptp(values) < _MOST_CLOCK_RANGE * values[0])
    return is_steady and _is_rising(values) and not _DEFAULT_NAME.fullmatch(name)


def _counts_rows(values: Floats, leads_bare_numbers: bool) -> bool:
    """Whether distinct whole numbers only count the rows, in order or shuffled."""
    is_rising = _is_rising(values)
    if leads_bare_numbers and is_rising and len(values) >= _LEAST_NUMBERED:
        return True
    if _YEARS[0] < values.min() and values.max() < _YEARS[1]:
        return False
    if is_rising and np.mean(np.diff(values) == 1) > _LEAST_UNIT_STEPS:
        return True
    return len(values) >= _LEAST_SHUFFLED and bool(np.ptp(values) < len(values))


def _is_rising(values: Floats) -> bool:
    steps = np.diff(values)
    return len(values) >= _LEAST_RISING and bool((steps >= 0).all() and steps.any())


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
