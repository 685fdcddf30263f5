"""The on-disk cache of job results, keyed by a hash of each job and of the code."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from hierbandit._utils.files import write_text
from hierbandit.data import Trials
from hierbandit.simulation.study_design import StudyDesign

FORMAT_VERSION = 1

# All replicates of an analysis share one design, whose frame is slow to hash.
_DIGEST_BY_DESIGN: WeakKeyDictionary[StudyDesign, str] = WeakKeyDictionary()

type JobResult = dict[str, Any]
"""A JSON-serializable result."""


def compute_cache_key(job: object) -> str:
    """Return a hash of the attributes of `job`, and of the code that would run it."""
    content = json.dumps([_compute_code_fingerprint(), _serialize_value(job)])
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def load_result(path: Path) -> JobResult | None:
    """Return the result at `path`, or None if it is missing, corrupt or of another format."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return dict(content["result"]) if content.get("format") == FORMAT_VERSION else None


def save_result(path: Path, result: JobResult) -> None:
    """Write `result` to `path` atomically."""
    write_text(path, json.dumps({"format": FORMAT_VERSION, "result": result}))


@cache
def _compute_code_fingerprint() -> list[str]:
    """Return a hash of the package's source, and the versions of its numerical dependencies."""
    source_paths = sorted(Path(__file__).parents[2].rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()
    return [digest, *map(version, ("jax", "numpy", "pymc"))]


def _compute_design_digest(design: StudyDesign) -> str:
    """Hash all that a simulation reads. `Trials.fingerprint` omits labels, columns and payoffs."""
    if design not in _DIGEST_BY_DESIGN:
        trials = design.trials
        column_types = [
            [list(dtype.categories), dtype.ordered]
            if isinstance(dtype, pd.CategoricalDtype)
            else str(dtype)
            for dtype in trials.frame.dtypes
        ]
        labels = [trials.arms, trials.contexts, trials.verbatim_columns]
        content = [trials.frame, repr(column_types), repr(labels), trials.codes, design.schedule]
        text = json.dumps(_serialize_value(content))
        _DIGEST_BY_DESIGN[design] = hashlib.sha256(text.encode()).hexdigest()
    return _DIGEST_BY_DESIGN[design]


def _serialize_value(value: object) -> str | Sequence[object]:
    """Return a JSON-serializable form of everything in `value` that could affect a result."""
    if value is None or isinstance(value, str | int | float | np.generic):
        return repr(value)
    if isinstance(value, Trials):
        return value.fingerprint
    if isinstance(value, StudyDesign):
        return _compute_design_digest(value)
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, frozenset):
        return sorted(map(_serialize_value, value), key=str)
    if isinstance(value, Mapping):
        return _serialize_value(list(value.items()))
    if isinstance(value, Sequence | np.ndarray):
        return [_serialize_value(item) for item in value]
    # The code fingerprint does not cover user-defined classes, so a random name forces a miss.
    is_package_class = type(value).__module__.startswith("hierbandit.")
    class_name = type(value).__qualname__ if is_package_class else uuid.uuid4().hex
    return [class_name, _serialize_value(getattr(value, "__dict__", None))]
