"""Progress reporting for long computations."""

from typing import Self

import rich.progress
from rich.console import Console


class Progress:
    """A progress bar in a terminal or notebook, with messages on standard error.

    With ``shown=False`` nothing is printed, but `add_note` still appends to ``notes``.
    """

    def __init__(self, title: str, *, shown: bool) -> None:
        self.notes: list[str] = []
        self._title = title
        self._shown = shown
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not (shown and (self._console.is_terminal or self._console.is_jupyter)),
        )
        self._task = self._bar.add_task(title, total=None)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def start_stage(self, name: str, total: float | None = None, completed: int = 0) -> None:
        """Label the bar `name` and, if `total` is given, set it to `completed` of `total` steps."""
        self._bar.update(self._task, description=f"{self._title}: {name}")
        if total is not None:
            # The total is inflated because rich stops the timer of a task that reaches 100%.
            self._bar.update(self._task, completed=completed, total=total * 1.002 + 1)

    def advance(self, steps: int) -> None:
        """Advance the bar by `steps`."""
        self._bar.advance(self._task, steps)

    def add_note(self, text: str) -> None:
        """Print `text` and append it to ``notes``."""
        self.notes.append(text)
        self.print_message(text)

    def print_message(self, text: str) -> None:
        """Print `text` after the title, unless ``shown`` is false."""
        if self._shown:
            self._console.print(f"{self._title}: {text}", soft_wrap=True)
