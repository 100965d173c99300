"""Sees through lists of a tensor's rows, so that a graph need not grow with the length of the list."""

from collections.abc import Callable, Sequence

from onnx_chainer._graph import Row, Tensor, concat, either, gather, moveaxis, reshape


def row(whole: Tensor, axis: int, position: int) -> Tensor:
    result = gather(whole, position, axis)
    result.rows.append(Row(whole, axis, position % whole.shape[axis]))
    return result


def rows(whole: Tensor, axis: int) -> list[Tensor]:
    return [row(whole, axis, position) for position in range(whole.shape[axis])]


def lift(result: Tensor, x: Tensor, name: str, on_all: Callable[[Tensor], Tensor]) -> Tensor:
    """If x is a row, notes that the result is one too, of what ``on_all`` makes of all the rows along a first axis."""
    for whole, axis, position in x.rows:
        key = f"{name} of rows along {axis}"
        if key not in whole.derived:
            whole.derived[key] = on_all(moveaxis(whole, axis, 0))
        result.rows.append(Row(whole.derived[key], 0, position))
    return result


def whole_of(xs: Sequence[Tensor], axis: int) -> Tensor | None:
    """The stack of xs along an axis, if they are all the rows of one tensor."""
    for whole, along, _ in xs[0].rows:
        if whole.shape[along] == len(xs) and all((whole, along, i) in x.rows for i, x in enumerate(xs)):
            return moveaxis(whole, along, axis)
    return None


def stack(xs: Sequence[Tensor], axis: int) -> Tensor:
    joined = concat([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in xs], axis)
    whole = whole_of(xs, axis)
    return joined if whole is None else either(whole, joined)


def concatenate(xs: Sequence[Tensor], axis: int) -> Tensor:
    joined, whole = concat(xs, axis), whole_of(xs, axis)
    return joined if whole is None else either(reshape(whole, joined.shape), joined)
