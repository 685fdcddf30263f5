"""Lookup and validation of an agent's parameters by name."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from hierbandit._utils.arrays import FloatArray
from hierbandit.agents.parameters import Parameter


class ParameterLookup(ABC):
    """Mixin for a class with named parameters. Its error messages start with ``str(self)``."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Parameter]:
        """The parameters by name, in the order of the rows of an input array."""

    @property
    def input_names(self) -> list[str]:
        """The row names of an input array: the parameters, and then any complements."""
        parameters = self.parameters
        complement_names = [
            parameter.complement_name
            for parameter in parameters.values()
            if parameter.has_complement
        ]
        return [*parameters, *complement_names]

    def label_inputs[Row](self, rows: Iterable[Row]) -> dict[str, Row]:
        """Return the `rows` of an input array by name.

        The complements' rows may be absent. A rule then computes 1 minus the parameter itself.
        """
        row_list = list(rows)
        has_complements = len(row_list) > len(self.parameters)
        names = self.input_names if has_complements else self.parameters
        return dict(zip(names, row_list, strict=True))

    def get_parameter(self, name: str) -> Parameter:
        """Return the parameter `name`, or raise a ValueError that lists the valid names."""
        parameters = self.parameters
        if name not in parameters:
            raise ValueError(
                f"{self} has no parameter {name!r}. Its parameters are {', '.join(parameters)}."
            )
        return parameters[name]

    def check_names(self, names: Collection[str]) -> None:
        """Raise a ValueError if `names` has an unknown name or omits a parameter."""
        for name in names:
            self.get_parameter(name)
        if missing_names := [name for name in self.parameters if name not in names]:
            raise ValueError(f"{self} also needs a value for {', '.join(missing_names)}.")

    def broadcast_to_games(
        self, values: Mapping[str, ArrayLike], game_count: int
    ) -> dict[str, FloatArray]:
        """Return each of `values` with the shape (game_count,).

        Raises
        ------
        ValueError
            If a name is unknown or missing, or a value is out of range or has another shape.
        """
        self.check_names(values)
        arrays = {
            name: self.get_parameter(name).check_values(value) for name, value in values.items()
        }
        for name, array in arrays.items():
            if array.shape not in {(), (game_count,)}:
                raise ValueError(
                    f"{name} has the shape {array.shape}. Pass a scalar, or one value for each of "
                    f"the {game_count} games."
                )
        return {name: np.broadcast_to(array, game_count) for name, array in arrays.items()}
