"""Bucket array widths, so that studies of one design usually share a compiled program."""

import math
from itertools import count

from hierbandit._utils.numerics import VECTOR_WIDTH

# The ratio of consecutive bucket widths, by the largest number of cells to which it applies. Mean
# padding is about half of (ratio - 1). With few cells, required widths vary more between data sets
# and compiling dominates a fit; with many, the gradient does.
_BUCKET_RATIOS = {16: 1.5, 200: 1.25, math.inf: 1.1}

# Rows whose stride is a multiple of this map to the same CPU cache sets and evict each other.
_CONFLICTING_STRIDE = 64
_STRIDE_OFFSET = 8


def compute_padded_width(required_width: int, cell_count: int) -> int:
    """Return the smallest bucket width of at least `required_width`, for `cell_count` cells.

    Widths 1 and 2 are not padded. Larger buckets are multiples of the SIMD vector width that grow
    geometrically. Padding affects floating-point rounding, and so a seed's draws, which is why the
    result must depend on the arguments alone.
    """
    if required_width <= 2:
        return required_width
    ratio = next(ratio for limit, ratio in _BUCKET_RATIOS.items() if cell_count <= limit)
    widths = (_compute_bucket_width(ratio, bucket_index) for bucket_index in count())
    return next(width for width in widths if width >= required_width)


def _compute_bucket_width(ratio: float, bucket_index: int) -> int:
    width = VECTOR_WIDTH * math.ceil(ratio**bucket_index)
    return width + _STRIDE_OFFSET if width % _CONFLICTING_STRIDE == 0 else width
