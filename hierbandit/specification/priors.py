"""Priors as plain data, which can be printed, compared and stored in a model file."""

import ast
import math
from dataclasses import dataclass

import numpy as np

from hierbandit._utils.arrays import FloatArray

# PyMC's name and argument names of each family. Coefficients take the families on the real line,
# whose last two arguments are the location and scale, and SDs take those with positive support.
REAL_FAMILIES = {
    "Normal": ("mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Cauchy": ("alpha", "beta"),
    "Logistic": ("mu", "s"),
}
POSITIVE_FAMILIES = {
    "HalfNormal": ("sigma",),
    "HalfStudentT": ("nu", "sigma"),
    "HalfCauchy": ("beta",),
    "Exponential": ("lam",),
    "LogNormal": ("mu", "sigma"),
    "Gamma": ("alpha", "beta"),
}
_FAMILIES = REAL_FAMILIES | POSITIVE_FAMILIES


@dataclass(frozen=True)
class Prior:
    """A PyMC distribution, by name and arguments. Users write it as text: ``"Normal(0, 1.5)"``."""

    family: str
    values: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> "Prior":
        """Parse ``"Normal(0, 1.5)"`` or ``"Normal(mu=0, sigma=1.5)"``, without evaluating code."""
        try:
            call = ast.parse(text.strip(), mode="eval").body
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
                raise TypeError(text)
            names = _FAMILIES[call.func.id]
            nodes = dict(zip(names, call.args, strict=False))
            nodes |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            if len(call.args) + len(call.keywords) != len(names):
                raise TypeError(text)
            values = tuple(float(ast.literal_eval(nodes[name])) for name in names)
        except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
            signatures = ", ".join(f"{name}({', '.join(args)})" for name, args in _FAMILIES.items())
            raise ValueError(
                f"Cannot read the prior {text!r}. Write one of these as text, with a number for "
                f"each argument: {signatures}."
            ) from None
        location_name = "alpha" if call.func.id == "Cauchy" else "mu"
        for name, value in zip(names, values, strict=True):
            if not math.isfinite(value) or (name != location_name and value <= 0):
                requirement = "finite" if name == location_name else "finite and above 0"
                raise ValueError(f"In the prior {text!r}, {name} must be {requirement}.")
        return cls(call.func.id, values)

    @property
    def arguments(self) -> dict[str, float]:
        """The keyword arguments of the PyMC distribution."""
        return dict(zip(_FAMILIES[self.family], self.values, strict=True))

    @property
    def location_and_scale(self) -> tuple[float, float]:
        """The location and scale of a prior on the real line."""
        return self.values[-2], self.values[-1]

    def transform_affine(self, origin: float, factor: float) -> "Prior":
        """Return the prior of ``origin + factor * x``, for a family on the real line.

        The scale is rounded to three significant digits, and the location to as many decimals.
        """
        location, scale = self.location_and_scale
        decimals = 2 - math.floor(math.log10(scale * factor))
        new_location = round(origin + factor * location, decimals) + 0.0  # Turns -0.0 into 0.0.
        new_scale = round(factor * scale, decimals)
        return Prior(self.family, (*self.values[:-2], new_location, new_scale))

    def compute_log_density(self, value: FloatArray | float) -> FloatArray:
        """Return the unnormalized log density at each ``value``, which must be in the support."""
        value = np.asarray(value)
        log_density: FloatArray
        match self.family, self.values:
            case "Exponential", (rate,):
                log_density = -rate * value
            case "Gamma", (shape, rate):
                log_density = (shape - 1) * np.log(value) - rate * value
            case "BetaPrime", (shape,):  # The odds of a Beta(shape, shape) variable.
                log_density = (shape - 1) * np.log(value) - 2 * shape * np.log1p(value)
            case "LogNormal", (mu, sigma):
                log_density = -np.log(value) - ((np.log(value) - mu) / sigma) ** 2 / 2
            case "Logistic", _:
                z_score = self._standardize(value)
                log_density = -np.logaddexp(0, z_score) - np.logaddexp(0, -z_score)
            case "Normal" | "HalfNormal", _:
                log_density = -(self._standardize(value) ** 2) / 2
            case _:
                nu = self.arguments.get("nu", 1)  # The Cauchy is a Student t with nu = 1.
                log_density = -(nu + 1) / 2 * np.log1p(self._standardize(value) ** 2 / nu)
        return log_density

    def compute_log_density_gradient(self, value: FloatArray | float) -> FloatArray:
        """Return the derivative of `compute_log_density`, by a central difference."""
        step = 1e-5 * (self.values[-1] if self.family in REAL_FAMILIES else value)
        difference = self.compute_log_density(value + step) - self.compute_log_density(value - step)
        return difference / (2 * step)

    def _standardize(self, value: FloatArray) -> FloatArray:
        location = self.values[-2] if self.family in REAL_FAMILIES else 0
        return (value - location) / self.values[-1]

    def __str__(self) -> str:
        """Return the text that `parse` reads."""
        return f"{self.family}({', '.join(f'{value:.12g}' for value in self.values)})"
