"""Operations of a rewritten program, whose work is a Python function of arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from chainerx import ndarray
from chainerx._nesting import leaves
from chainerx._program import Operation, Value


@dataclass
class Routine:
    """It stands in for the descriptor of an operation."""

    name: str
    function: Callable[..., ndarray]
    parameters: tuple[str, ...]
    tags: frozenset[str] = frozenset()

    def __call__(self, *arguments: object) -> Sequence[ndarray]:
        return [self.function(*arguments)]


def step(name: str, function: Callable[..., ndarray], result: Value | None, **arguments: object) -> Operation:
    """``result = function(*arguments.values())``, with an array in place of each Value."""
    inputs = [item for item in leaves(arguments) if isinstance(item, Value)]
    return Operation(Routine(name, function, tuple(arguments)), arguments, inputs, True, [result], is_composite=False)
