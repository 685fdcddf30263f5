"""`Report`, its content blocks, and their rendering as HTML."""

import base64
import html
import io
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hierbandit._utils import files, table_formats
from hierbandit.plot.style import get_root_figure, save


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of plain text. A block's ``kind`` selects its markup in page.html."""

    kind: ClassVar[str] = "paragraph"
    text: str


@dataclass(frozen=True)
class PreformattedText:
    """Text whose line breaks and spaces are preserved."""

    kind: ClassVar[str] = "preformatted"
    text: str


@dataclass(frozen=True, eq=False)
class TableBlock:
    """A table. ``name`` is its key in `Report.tables` and the stem of its files."""

    kind: ClassVar[str] = "table"
    name: str
    caption: str
    table: pd.DataFrame


@dataclass(frozen=True)
class FigureBlock:
    """A figure, rendered as SVG."""

    kind: ClassVar[str] = "figure"
    caption: str
    svg: str


type Block = Paragraph | PreformattedText | TableBlock | FigureBlock


def build_table_block(
    name: str, caption: str, table: pd.DataFrame, index_name: str = "quantity"
) -> TableBlock:
    """Return a block with `table` flattened. An unnamed index becomes the column `index_name`."""
    return TableBlock(name, caption, table_formats.flatten_table(table, index_name))


def build_figure_block(caption: str, drawing: Axes | Figure) -> FigureBlock:
    """Return a block with the figure of `drawing` as SVG, and close that figure."""
    svg = io.StringIO()
    save(drawing, svg, format="svg", metadata={"Date": None, "Creator": None})
    plt.close(get_root_figure(drawing))
    return FigureBlock(caption, svg.getvalue())


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The report of a fit or a comparison. Jupyter displays it as an HTML page.

    Attributes
    ----------
    methods
        A paragraph on the data, model, priors, sampler and convergence, and its references.
    alerts
        The warnings at the top of the page: one for simulated data, and one for each failed check.
    """

    title: str
    alerts: list[str]
    methods: str
    sections: dict[str, list[Block]]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table, by name."""
        blocks = (block for section in self.sections.values() for block in section)
        return {block.name: block.table for block in blocks if isinstance(block, TableBlock)}

    @property
    def html(self) -> str:
        """The HTML page. It contains no scripts and loads no external resources."""
        loader = jinja2.PackageLoader("hierbandit.reporting", ".")
        environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
        environment.filters |= {
            "csv": table_formats.to_csv,
            "latex": table_formats.to_latex,
            "rows": lambda table: table_formats.format_cells(table).to_numpy(),
            "base64": _encode_base64,
        }
        return environment.get_template("page.html").render(report=self)

    def save(self, path: files.PathLike) -> None:
        """Write the HTML page to `path`, replacing any existing file."""
        files.write_text(path, self.html)

    def save_tables(self, folder: files.PathLike) -> None:
        """Write each table as ``<name>.csv`` and ``<name>.tex`` in `folder`, created if missing."""
        directory = Path(folder).expanduser()
        directory.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            table_formats.write_csv(directory / f"{name}.csv", table)
            files.write_text(directory / f"{name}.tex", table_formats.to_latex(table))

    def __repr__(self) -> str:
        return "\n\n".join([f"Report: {self.title}", *self.alerts, self.methods])

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 40em; border: 1px solid #ccc"
        return f'<iframe style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def _encode_base64(text: str, encoding: str = "utf-8") -> str:
    return base64.b64encode(text.encode(encoding)).decode()
