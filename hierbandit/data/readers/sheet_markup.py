"""Sheet properties that calamine does not report, read from a workbook's XML."""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass, field
from xml.etree import ElementTree

type Cell = tuple[int, int]

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_XML_TRUE = ("1", "true")
_FORMULA_OR_HIDDEN = re.compile(rb"""[<:]f[\s>/]|hidden=["'][1t]""")


@dataclass
class SheetMarkup:
    """Zero-based positions; a cell is (row, column), and a merged range includes both corners."""

    hidden_rows: list[range] = field(default_factory=list)
    uncached_formulas: list[Cell] = field(default_factory=list)
    merged_ranges: list[tuple[Cell, Cell]] = field(default_factory=list)


def read_xlsx_markup(content: bytes, sheet_name: str) -> SheetMarkup:
    """Find the hidden rows and uncached formulas of an XLSX sheet."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        workbook = ElementTree.fromstring(archive.read(members["xl/workbook.xml"]))
        relations = ElementTree.fromstring(archive.read(members["xl/_rels/workbook.xml.rels"]))
        sheets = workbook.iterfind(".//{*}sheet")
        sheet = next(element for element in sheets if element.get("name") == sheet_name)
        relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
        relation = next(element for element in relations if element.get("Id") == relation_id)
        sheet_path = posixpath.normpath(posixpath.join("/xl", relation.attrib["Target"]))
        xml = archive.read(members[sheet_path.removeprefix("/").lower()])
    markup = SheetMarkup()
    if not _FORMULA_OR_HIDDEN.search(xml):
        return markup

    cached_values: dict[Cell, str] = {}
    row_index = -1
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if not row.tag.endswith("}row"):
            continue
        namespace = row.tag.removesuffix("row")
        row_index = int(row.get("r", row_index + 2)) - 1
        if row.get("hidden") in _XML_TRUE:
            markup.hidden_rows.append(range(row_index, row_index + 1))
        for position, cell in enumerate(row):
            if cell.find(f"{namespace}f") is None:
                continue
            column_index = _parse_column(cell.attrib["r"]) if "r" in cell.attrib else position
            value = cell.findtext(f"{namespace}v")
            # A formula that returns "" has the type "str" and an empty value.
            if value or cell.get("t") == "inlineStr" or (value == "" and cell.get("t") == "str"):
                cached_values[row_index, column_index] = value or ""
            else:
                markup.uncached_formulas.append((row_index, column_index))
        row.clear()
    # XlsxWriter stores the placeholder 0 for every formula, and requests a recalculation.
    settings = workbook.find("{*}calcPr")
    is_stale = settings is not None and settings.get("fullCalcOnLoad") in _XML_TRUE
    if is_stale and set(cached_values.values()) == {"0"}:
        markup.uncached_formulas += cached_values
    return markup


def read_ods_markup(content: bytes, sheet_name: str) -> SheetMarkup:
    """Find the hidden rows, uncached formulas and merged ranges of an ODS sheet."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        document = ElementTree.fromstring(archive.read("content.xml"))
    sheets = document.iter(f"{_ODS_TABLE}table")
    sheet = next(element for element in sheets if element.get(f"{_ODS_TABLE}name") == sheet_name)
    markup = SheetMarkup()
    row_index = 0
    for row in sheet.iter(f"{_ODS_TABLE}table-row"):
        row_count = _get_ods_count(row, "rows-repeated")
        if row.get(f"{_ODS_TABLE}visibility", "visible") != "visible":
            markup.hidden_rows.append(range(row_index, row_index + row_count))
        column_index = 0
        for cell in row:
            has_value = len(cell) > 0 or f"{_ODS_OFFICE}value-type" in cell.attrib
            if f"{_ODS_TABLE}formula" in cell.attrib and not has_value:
                markup.uncached_formulas.append((row_index, column_index))
            last_cell = (
                row_index + _get_ods_count(cell, "rows-spanned") - 1,
                column_index + _get_ods_count(cell, "columns-spanned") - 1,
            )
            if last_cell != (row_index, column_index):
                markup.merged_ranges.append(((row_index, column_index), last_cell))
            column_index += _get_ods_count(cell, "columns-repeated")
        row_index += row_count
    return markup


def format_cell_reference(row_index: int, column_index: int) -> str:
    """Return the A1 reference of a zero-based position."""
    letters = ""
    number = column_index + 1
    while number:
        number, remainder = divmod(number - 1, 26)
        letters = chr(ord("A") + remainder) + letters
    return f"{letters}{row_index + 1}"


def _parse_column(reference: str) -> int:
    """Return the zero-based column index of an A1 reference."""
    number = 0
    for letter in filter(str.isalpha, reference.upper()):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _get_ods_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{attribute}", 1))
