"""Read the sheets of Excel and ODS workbooks, and detect hidden or ambiguous cells."""

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from hierbandit._utils.text import format_values
from hierbandit.data.columns import GROUPING_ROLES, normalize_name
from hierbandit.data.readers.delimited import MAX_HEADER_LINES
from hierbandit.data.readers.records import check_preamble
from hierbandit.data.readers.sheet_markup import (
    Cell,
    SheetMarkup,
    format_cell_reference,
    read_ods_markup,
    read_xlsx_markup,
)
from hierbandit.data.readers.sheets import Sheet, may_contain_trials
from hierbandit.data.synonyms import suggests_role
from hierbandit.data.table import Table

# Spreadsheet programs keep 15 significant digits.
_MIN_INEXACT_INTEGER = 10**15


def read_workbook(
    file: str, content: bytes, expected: Collection[str], sheet: str | Sequence[str] | None
) -> list[Table]:
    """Return the table of each named ``sheet`` or, for None, of the one visible sheet of trials."""
    workbook = _Workbook(file, content, expected)
    if sheet is None:
        names = [_select_sheet(workbook)]
    else:
        names = [sheet] if isinstance(sheet, str) else list(sheet)
        unknown_names = [name for name in names if name not in workbook.sheet_names]
        if unknown_names or not names:
            raise ValueError(
                f"{file} has no sheet {format_values(unknown_names) or 'named in sheet=[]'}. Its "
                f"sheets are {format_values(workbook.sheet_names)}. Pass one name or a list as "
                "sheet=."
            )
    return [
        workbook.read_table(name, f"{file}/{name}" if len(names) > 1 else file) for name in names
    ]


class _Workbook:
    """An open workbook, whose sheets are parsed when first requested."""

    def __init__(self, file: str, content: bytes, expected: Collection[str]) -> None:
        self.file = file
        self._content = content
        self._expected = set(map(normalize_name, expected))
        self._sheets: dict[str, Sheet] = {}
        self._merged_ranges: dict[str, list[tuple[Cell, Cell]]] = {}
        self._inexact_cells: dict[str, list[Cell]] = {}
        with self._translate_errors():
            self._book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            members = []
            if content.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    members = [name.replace("\\", "/").lower() for name in archive.namelist()]
        self._is_ods = "content.xml" in members
        self._is_xlsx = "xl/workbook.xml" in members
        worksheets = [
            sheet for sheet in self._book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
        ]
        self.sheet_names = [sheet.name for sheet in worksheets]
        self.hidden_names = [
            sheet.name for sheet in worksheets if sheet.visible != SheetVisibleEnum.Visible
        ]

    def get_sheet(self, name: str) -> Sheet:
        """Return the sheet called ``name``."""
        if name not in self._sheets:
            with self._translate_errors():
                source = self._book.get_sheet_by_name(name, load_merged_cells=not self._is_ods)
                # An error such as #DIV/0! must not be read as an empty choice or outcome.
                rows = source.to_python(skip_empty_area=False, preserve_errors=True)
                self._merged_ranges[name] = [] if self._is_ods else source.merged_cell_ranges
            cells, self._inexact_cells[name] = _format_cells(rows)
            self._sheets[name] = Sheet.from_cells(name, cells, self._expected)
        return self._sheets[name]

    def read_table(self, name: str, table_name: str) -> Table:
        """Return a sheet's table, or raise if it would differ from what the sheet displays."""
        sheet = self.get_sheet(name)
        markup = self._read_markup(name)
        location = f"sheet {name!r} of {self.file}"
        if not sheet.cells.size:
            raise ValueError(f"There are no values in {location}. Correct sheet=.")
        check_preamble(
            sheet.cells[: sheet.header_index].tolist(), sheet.body[:MAX_HEADER_LINES], location
        )
        _check_hidden_rows(sheet, markup.hidden_rows, location)
        _check_formulas(sheet, markup.uncached_formulas, location)
        _check_precision(sheet, self._inexact_cells[name], self._expected, location)
        merged_ranges = self._merged_ranges[name] + markup.merged_ranges
        cells = _fill_merged_ranges(sheet, merged_ranges, self._expected, location)
        header = cells[sheet.header_index]
        body = cells[sheet.header_index + 1 :]
        is_used = (header != "") | (body != "").any(axis=0)
        row_numbers = pd.RangeIndex(sheet.header_index + 2, len(cells) + 1)
        frame = pd.DataFrame(body[:, is_used], row_numbers, header[is_used], dtype="str")
        return Table.from_frame(frame, file=table_name, all_text=True)

    def _read_markup(self, name: str) -> SheetMarkup:
        with self._translate_errors():
            if self._is_xlsx:
                return read_xlsx_markup(self._content, name)
            return read_ods_markup(self._content, name) if self._is_ods else SheetMarkup()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # calamine, zipfile and ElementTree share no error class.
            raise ValueError(
                f"{self.file} is not a valid workbook ({error}). Export it again, or correct its "
                "suffix."
            ) from error


def _select_sheet(workbook: _Workbook) -> str:
    """Return the name of the only visible sheet that may contain trials."""
    visible_names = [name for name in workbook.sheet_names if name not in workbook.hidden_names]
    sheets = [sheet for sheet in map(workbook.get_sheet, visible_names) if sheet.cells.size]
    sheets = [sheet for sheet in sheets if len(sheet.body)] or sheets[:1]
    main_sheet = max(sheets, key=lambda sheet: sheet.match_count, default=None)
    if workbook.hidden_names and (main_sheet is None or not main_sheet.match_count):
        raise ValueError(
            f"No visible sheet of {workbook.file} has the expected columns. To read one of its "
            f"hidden sheets, {format_values(workbook.hidden_names)}, name it with sheet=."
        )
    if main_sheet is None:
        raise ValueError(f"{workbook.file} has no rows. Provide one row per trial.")
    names = [sheet.name for sheet in sheets if may_contain_trials(sheet, main_sheet)]
    if len(names) > 1:
        raise ValueError(
            f"{workbook.file} has data in the sheets [{format_values(names)}]. Select one or a "
            "list with sheet=. For a subject table, pass "
            "pandas.read_excel(path, sheet_name, engine='calamine') instead of the path."
        )
    return main_sheet.name


def _format_cells(rows: Sequence[Sequence[object]]) -> tuple[NDArray[np.object_], list[Cell]]:
    """Return the cells as strings, and the positions of numbers with more than 15 digits."""
    cells = np.empty((len(rows), len(rows[0]) if rows else 0), dtype=object)
    inexact_cells = []
    for row_index, row in enumerate(rows):
        texts = []
        for column_index, value in enumerate(row):
            if isinstance(value, float | int) and abs(value) >= _MIN_INEXACT_INTEGER:
                inexact_cells.append((row_index, column_index))
            elif isinstance(value, float) and value.is_integer():
                value = int(value)  # A workbook stores 1 as 1.0.
            elif isinstance(value, CellError):
                value = value.value
            texts.append(str(value))
        cells[row_index] = texts
    return cells, inexact_cells


def _check_hidden_rows(sheet: Sheet, hidden_rows: Sequence[range], location: str) -> None:
    row_numbers = [
        index + 1
        for rows in hidden_rows
        for index in range(
            max(rows.start, sheet.header_index + 1), min(rows.stop, len(sheet.cells))
        )
        if any(sheet.cells[index])
    ]
    if row_numbers:
        raise ValueError(
            f"There are hidden or filtered rows with data in {location}: row "
            f"{format_values(row_numbers, 6)}, from cell A{row_numbers[0]}. Unhide them or clear "
            "the filter, and then delete rows that are not trials or omit them with where=."
        )


def _check_formulas(sheet: Sheet, uncached_formulas: Sequence[Cell], location: str) -> None:
    references = [
        format_cell_reference(row, column)
        for row, column in uncached_formulas
        if row >= sheet.header_index and column < len(sheet.header) and sheet.header[column]
    ]
    if references:
        raise ValueError(
            f"Cell {references[0]} in {location} is a formula without a stored result "
            f"({len(references):,} in total). Open the workbook in Excel or LibreOffice, "
            "recalculate it and save it."
        )


def _check_precision(
    sheet: Sheet, inexact_cells: Sequence[Cell], expected: Collection[str], location: str
) -> None:
    for row, column in inexact_cells:
        if row > sheet.header_index and sheet.header[column] in expected:
            raise ValueError(
                f"Column {sheet.cells[sheet.header_index, column]!r}, cell "
                f"{format_cell_reference(row, column)} in {location}: {sheet.cells[row, column]} "
                "has more than the 15 digits that a workbook stores, so different IDs may have "
                "become equal. Format the column as text and enter the values again."
            )


def _fill_merged_ranges(
    sheet: Sheet,
    merged_ranges: Sequence[tuple[Cell, Cell]],
    expected: Collection[str],
    location: str,
) -> NDArray[np.object_]:
    """Repeat each merged value down its rows; raise for merged cells of a per-trial column."""
    cells = sheet.cells.copy()
    has_data = (cells != "").any(axis=1)
    for (top, left), (bottom, right) in merged_ranges:
        rows = slice(top, bottom + 1)
        columns = slice(left, right + 1)
        if top <= sheet.header_index or not (cells[rows, columns] != "").any():
            continue
        names = [name for name in sheet.header[columns] if name in expected]
        if names and (left != right or not _is_grouping_column(names[0])):
            raise ValueError(
                f"Column {names[0]!r}: the cells {format_cell_reference(top, left)}:"
                f"{format_cell_reference(bottom, right)} in {location} are merged, so the value of "
                "each trial is unknown. Unmerge them and enter a value in each cell."
            )
        cells[rows, left][has_data[rows]] = cells[top, left]
    return cells


def _is_grouping_column(name: str) -> bool:
    """Return whether a label in column `name` spans many trials, so its cells may be merged."""
    return any(suggests_role(name, role, include_generic=False) for role in GROUPING_ROLES)
