"""The number of CPU cores to use."""

import loky

from hierbandit._utils.validation import check_count


def count_cores(cores: int | None) -> int:
    """Return ``cores``, or if it is None the CPU count under affinity and container quotas."""
    if cores is not None:
        check_count("cores", cores, 1)
        return cores
    return int(loky.cpu_count())
