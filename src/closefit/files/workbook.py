"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from closefit.errors import ClosefitError, listing, option, refusing
from .layout import GridReader
from .layout.cells import Cell, Record, Syntax
from .options import LARGEST_WORKBOOK, MOST_WORKBOOK_CELLS, Options

_USED_RANGE = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def open_workbook(name: str, path: Path, options: Options) -> GridReader:
    """The reader of the sheet that was asked for, or of the first that has a table."""
    advice = "not a workbook that can be opened ({}). Unpack, unlock or save it again."
    with refusing(advice, CalamineError, zipfile.BadZipFile):
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, records = _chosen_sheet(workbook, options.sheet)
            others = len(workbook.sheet_names) - 1
    account = f'sheet "{sheet}"' + (f" of {others + 1}" if others else "")
    return GridReader(name, records, options, [account], None)


def _check_size(path: Path) -> None:
    advice = "Save the table as CSV or Parquet, which have no such limit."
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > LARGEST_WORKBOOK:
            raise ClosefitError(
                f"the workbook unpacks to {size >> 20:,} MB, "
                f"over the limit of {LARGEST_WORKBOOK >> 20:,} MB. {advice}"
            )
        # A sheet is loaded as a full rectangle, however few of its cells are filled.
        for member in archive.namelist():
            with archive.open(member) as content:
                corner = _USED_RANGE.search(content.read(4096))
            if corner:
                width = sum((c - 64) * 26**i for i, c in enumerate(reversed(corner[1])))
                if width * int(corner[2]) > MOST_WORKBOOK_CELLS:
                    raise ClosefitError(
                        f"a sheet reaches to cell {(corner[1] + corner[2]).decode()}, over the "
                        f"limit of {MOST_WORKBOOK_CELLS:,} cells. {advice}"
                    )


def _chosen_sheet(workbook: CalamineWorkbook, wanted: str | int | None) -> tuple[str, list[Record]]:
    names = workbook.sheet_names
    if wanted is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        name = str(wanted) if str(wanted) in names else numbered.get(str(wanted))
        if name is None:
            raise ClosefitError(f"{option('sheet', wanted)} is not among {listing(names)}.")
        return name, _records(workbook, name)
    syntax = Syntax()
    for sheet in workbook.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            records = _records(workbook, sheet.name)
            # A cover sheet may hold a year or a version, but not row upon row of numbers.
            if sum("n" in syntax.kinds(record.cells) for record in records[:200]) > 2:
                return sheet.name, records
    return names[0], _records(workbook, names[0])


def _records(workbook: CalamineWorkbook, name: str) -> list[Record]:
    rows = workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
    return [Record(line, list(map(_cell, row))) for line, row in enumerate(rows, 1)]


def _cell(value: Any) -> Cell:
    return float(value) if type(value) in (float, int) else str(value).strip()
