"""The sampler's options."""

from dataclasses import dataclass

from hierbandit._utils.parallelism import count_cores
from hierbandit._utils.validation import check_count

_MINIMUM_COUNTS = {"chains": 1, "draws": 50, "tune": 20, "cores": 1, "seed": 0}


@dataclass(frozen=True)
class SamplerOptions:
    """The sampling arguments of `Model.fit`. None selects the default."""

    chains: int
    draws: int | None
    tune: int | None
    cores: int | None
    seed: int
    target_accept: float | None

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM_COUNTS.items():
            if (count := getattr(self, name)) is not None:
                check_count(name, count, minimum)
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must be between 0 and 1, not {self.target_accept}.")

    @property
    def core_count(self) -> int:
        """``cores`` or, if that is None, the number of cores available to this process."""
        return count_cores(self.cores)
