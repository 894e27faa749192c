"""Excel and OpenDocument workbooks."""

import zipfile
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from closefit.errors import ClosefitError, listing, option, refusing
from closefit.sources.cells import Cell, Record, Syntax
from .layout import GridReader
from .options import LARGEST_WORKBOOK, MOST_WORKBOOK_CELLS, Options

_ADVICE = "Save the table as CSV or Parquet, which have no such limit."


def open_workbook(name: str, path: Path, options: Options) -> GridReader:
    """The reader of the sheet that was asked for, or of the first that has a table."""
    advice = "not a workbook that can be opened ({}). Unpack, unlock or save it again."
    with refusing(advice, CalamineError, zipfile.BadZipFile, NotImplementedError):
        if zipfile.is_zipfile(path):
            _check_size(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet, records = _chosen_sheet(workbook, options.sheet)
            others = len(workbook.sheet_names) - 1
    account = f'sheet "{sheet}"' + (f" of {others + 1}" if others else "")
    return GridReader(name, records, options, [account], None)


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > LARGEST_WORKBOOK:
            raise ClosefitError(
                f"the workbook unpacks to {size >> 20:,} MB, "
                f"over the limit of {LARGEST_WORKBOOK >> 20:,} MB. {_ADVICE}"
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
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    except CalamineError as error:
        if "limit exceeded" not in str(error):
            raise
        raise ClosefitError(
            f'the values in "{name}" span more than the limit of {MOST_WORKBOOK_CELLS:,} cells. '
            + _ADVICE
        ) from None
    rows = sheet.to_python(skip_empty_area=False)
    return [Record(line, list(map(_cell, row))) for line, row in enumerate(rows, 1)]


def _cell(value: Any) -> Cell:
    return float(value) if type(value) in (float, int) else str(value).strip()
