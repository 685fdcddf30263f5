"""The declaration of a rule's parameter: its link function, default prior and range."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hierbandit._utils.arrays import FloatArray

Link = Literal["logit", "probit", "log", "identity"]

type InverseLinks = Mapping[Link, Callable[[Any], Any]]


class LinkDefaults(NamedTuple):
    """The natural-scale range of a link, and its default prior of a population-level intercept."""

    bounds: tuple[float, float]
    intercept: str


LINKS: dict[Link, LinkDefaults] = {
    "logit": LinkDefaults((0.0, 1.0), "Normal(0, 1.5)"),
    "probit": LinkDefaults((0.0, 1.0), "Normal(0, 1)"),
    "log": LinkDefaults((0.0, np.inf), "Normal(0, 1.5)"),
    "identity": LinkDefaults((-np.inf, np.inf), "Normal(0, 1.5)"),
}
INVERSE_LINKS: InverseLinks = {"logit": special.expit, "probit": special.ndtr, "log": np.exp}
_LINK_FUNCTIONS: dict[Link, Callable[[FloatArray], FloatArray]] = {
    "logit": special.logit,
    "probit": special.ndtri,
    "log": np.log,
    "identity": np.array,
}
_INVERSE_LINK_DERIVATIVES: dict[Link, Callable[[FloatArray], FloatArray]] = {
    "logit": lambda logit: special.expit(logit) * special.expit(-logit),
    "probit": lambda probit: np.exp(-(probit**2) / 2) / np.sqrt(2 * np.pi),
    "log": np.exp,
    "identity": np.ones_like,
}
_MINIMUM_COMPLEMENT = 1e-300


@dataclass(frozen=True)
class Parameter:
    """One parameter of a learner or a policy.

    Attributes
    ----------
    name
        The keyword by which users set it.
    link
        The scale on which formulas and priors act. It also sets the range: 0 to 1 for
        ``"logit"`` and ``"probit"``, 0 upwards for ``"log"``, and any number for ``"identity"``.
    intercept
        The default prior of its population-level intercept, on the link scale, for outcomes of
        about 0 to 1.
    shared
        Whether by default all subjects have one value, with no random effect.
    open_range
        Whether the endpoints of the range are excluded.
    units
        1 if it is measured in the outcomes' units, and -1 if in their inverse. Its default priors
        are then rescaled to the outcomes.
    nominal
        Whether it only sets the scale of other parameters, and so is by default fixed at the
        centre of its prior.
    bounds
        The range of valid values, if it differs from the link's.
    needs_complement
        Whether its rule needs 1 minus its value in full precision. In a fit, ``values`` then has
        that complement too, under the key `complement_name`.
    covariate
        The covariate to whose units `units` refers, in place of the outcomes'.
    """

    name: str
    link: Link
    intercept: str = ""
    shared: bool = False
    open_range: bool = False
    units: int = 0
    nominal: bool = False
    bounds: tuple[float, float] | None = None
    needs_complement: bool = False
    covariate: str | None = None

    def __post_init__(self) -> None:
        if not str(self.name).isidentifier() or self.link not in list(LINKS):
            raise ValueError(
                "A Parameter's name must be a Python identifier, and its link one of "
                f"{', '.join(LINKS)}; got name={self.name!r} and link={self.link!r}."
            )
        vars(self)["intercept"] = self.intercept or LINKS[self.link].intercept

    def to_link(self, natural_values: FloatArray) -> FloatArray:
        """Apply the link function. The endpoints of the range map to infinity."""
        with np.errstate(divide="ignore"):
            return np.asarray(_LINK_FUNCTIONS[self.link](natural_values))

    def from_link(self, link_values: Any, functions: InverseLinks = INVERSE_LINKS) -> Any:
        """Apply the inverse link in `functions`, which may be NumPy's, JAX's or PyTensor's."""
        return link_values if self.link == "identity" else functions[self.link](link_values)

    @property
    def complement_name(self) -> str:
        """The key of 1 minus its value in ``values``."""
        return f"1 - {self.name}"

    @property
    def has_complement(self) -> bool:
        """Whether a fit passes 1 minus its value as a separate input."""
        return self.needs_complement and self.link in ("logit", "probit")

    def compute_complement(self, link_values: Any, functions: InverseLinks = INVERSE_LINKS) -> Any:
        """Return 1 minus the natural value, in full precision even where that rounds to 1."""
        return self.from_link(-link_values, functions) + _MINIMUM_COMPLEMENT

    def compute_inverse_link_derivative(self, link_values: FloatArray) -> FloatArray:
        """Return the derivative of `from_link` at `link_values`."""
        return np.asarray(_INVERSE_LINK_DERIVATIVES[self.link](link_values))

    def check_values(self, values: ArrayLike) -> FloatArray:
        """Return `values` as floats, or raise a ValueError if one is out of range or not finite."""
        array = np.asarray(values, dtype=float)
        lower, upper = self.bounds or LINKS[self.link].bounds
        is_valid = np.isfinite(array) & (lower <= array) & (array <= upper)
        if self.open_range:
            is_valid &= (array != lower) & (array != upper)
        if not is_valid.all():
            inclusion = "excluded" if self.open_range else "included where finite"
            raise ValueError(
                f"{self.name} must be a number from {lower:g} to {upper:g} (ends {inclusion}), "
                f"but {array[~is_valid].flat[0]:g} was given. Values are on the natural scale."
            )
        return array
