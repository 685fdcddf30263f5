"""Settings, process isolation and Markdown tables for all benchmarks."""

import multiprocessing
import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
SEED = 2018
_SIMD_EXTENSIONS = {"avx512f": "AVX-512", "avx2": "AVX2"}


class Settings(NamedTuple):
    """CmdStan's directory, HSSM's Python executable, and whether to use minimal studies."""

    cmdstan_directory: Path
    hssm_python: str
    quick: bool

    @property
    def paper_size(self) -> tuple[int, int]:
        """The numbers of subjects and of games per environment in Guo & Yu's study."""
        return (3, 3) if self.quick else (107, 50)


def count_available_cores() -> int:
    """Count the cores that this process may use."""
    return len(os.sched_getaffinity(0))


def describe_processor() -> str:
    """Return the CPU's model name and its widest SIMD extension."""
    cpu_info = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    names = re.findall(r"model name\s*: (.*)", cpu_info) or [platform.machine()]
    extensions = [name for flag, name in _SIMD_EXTENSIONS.items() if flag in cpu_info.split()]
    return ", ".join([re.sub(r"\((R|TM)\)", "", names[0]), *extensions[:1]])


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Confine the processes that start within the block, and all their threads, to one core."""
    original_affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original_affinity)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_affinity)


def run_in_new_process[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` in a new process, which has no compilation cache or allocations yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def format_table(header: Sequence[str], *rows: Sequence[str]) -> str:
    """Return a Markdown table."""
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (header, *rows))
    header_line, *body_lines = ("| " + " | ".join(row) + " |" for row in escaped)
    return "\n".join([header_line, "|" + "---|" * len(header), *body_lines])
