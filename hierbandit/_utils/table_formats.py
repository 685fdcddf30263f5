"""Format tables as CSV, LaTeX and HTML, escaping text that comes from users' data."""

import html
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from hierbandit._utils.files import PathLike, write_text
from hierbandit._utils.result_labels import format_warning_label, mark_table

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\n": " ",
}


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    """Write ``to_csv(table)``, with the byte-order mark that Excel needs if it is not ASCII."""
    text = to_csv(table)
    write_text(path, text, "utf-8" if text.isascii() else "utf-8-sig")


def to_html(title: str, lines: Iterable[str], table: pd.DataFrame) -> str:
    """Return `title`, `table` and `lines` as HTML for Jupyter, with MathJax disabled."""
    text = html.escape("\n".join(lines))
    table_html = format_cells(table).to_html(border=0) if len(table) else ""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>{table_html}'
        f'<pre style="white-space: pre-wrap">{text}</pre></div>'
    )


def flatten_table(table: pd.DataFrame, index_name: str = "name") -> pd.DataFrame:
    """Return `table` with its index as columns, and any warning label as the column ``note``.

    An unnamed RangeIndex is dropped. Any other unnamed index becomes the column `index_name`.
    """
    has_default_index = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    named_table = table if any(table.index.names) else table.rename_axis(index=index_name)
    flat_table = mark_table(pd.DataFrame(named_table).reset_index(drop=has_default_index))
    warning_label = format_warning_label(table)
    return flat_table.assign(note=warning_label) if warning_label else flat_table


def to_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV, without its index, and with spreadsheet formulas escaped."""
    text_columns = {
        name: column.map(_escape_formula)
        for name, column in table.items()
        if not pd.api.types.is_numeric_dtype(column)
    }
    escaped_table = table.assign(**text_columns)  # type: ignore[arg-type]
    return escaped_table.rename(columns=_escape_formula).to_csv(index=False)


def to_latex(table: pd.DataFrame) -> str:
    """Return `table` as a booktabs tabular, with numeric columns aligned right."""
    escapes = str.maketrans(_LATEX_ESCAPES)
    cells = format_cells(table).map(lambda text: text.translate(escapes))
    alignment = "".join(
        "r" if pd.api.types.is_numeric_dtype(dtype) else "l" for dtype in table.dtypes
    )
    header = [str(name).translate(escapes) for name in table.columns]
    header_line, *body_lines = (" & ".join(row) + r" \\" for row in (header, *cells.to_numpy()))
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header_line,
        r"\midrule",
        *body_lines,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def format_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return the cells of `table` as strings for display. ESS columns are rounded to integers."""
    ess_columns = {
        name: table[name].round().astype("Int64")
        for name in table.filter(regex="^ess_(bulk|tail)$")
    }
    return table.assign(**ess_columns).astype(object).map(_format_cell)  # type: ignore[arg-type]


def _escape_formula[T](value: T) -> T | str:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and re.match(r"\s*[=+\-@]", value):
        return f"'{value}"
    return value


def _format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    magnitude = abs(value)
    if 0 < magnitude < 0.1 or magnitude >= 1e9:
        return f"{value:.3g}"
    return f"{value:.3f}" if magnitude < 100 else f"{value:.1f}"
