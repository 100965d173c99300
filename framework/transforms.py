"""Functions of functions: derivatives in either direction, whole Jacobians and Hessians, and batching.

They take arrays or Variables, alone or nested in tuples, lists and dicts, and give Variables on the same device. They
compose, and their results are differentiable with respect to their arguments and to the parameters that the function
uses. The function is given Variables that hold core arrays, also where the caller's hold NumPy's or CuPy's.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from chainer._graph.lifting import Transform
from chainer._graph.mapping import mapped
from chainer.link import Link
from chainer.variable import Variable, as_variable
from chainerx import _core, ndarray
from chainerx._batching import Arrays, Batcher, gradients
from chainerx._dtypes import is_float
from chainerx._nesting import leaves, map_leaves

__all__ = ["hessian", "hvp", "jacobian", "jvp", "per_example_grads", "vjp", "vmap"]

Tree = Any  # Arrays or Variables, alone or nested in tuples, lists and dicts.
Function = Callable[..., Tree]


def _like(tree: Tree, items: Iterable[Any]) -> Tree:
    """The tree with the items in place of its leaves, other than None."""
    remaining = iter(items)
    return map_leaves(lambda leaf: None if leaf is None else next(remaining), tree)


def _full(like: ndarray, value: float, shape: tuple[int, ...] | None = None) -> ndarray:
    return _core.full(like.shape if shape is None else shape, value, like.dtype, like.device)


def _or_zeros(arrays: Arrays, likes: Arrays) -> list[ndarray]:
    return [_full(like, 0) if array is None else array for array, like in zip(arrays, likes)]


def _require_callable(name: str, f: object) -> None:
    if not callable(f):
        raise TypeError(f"{name}: the function must be callable, not {type(f).__name__}")


def _evaluate(call: Transform, f: Function, primals: Sequence[Tree]) -> tuple[list[ndarray], Tree, list[ndarray]]:
    """The arrays by which to differentiate, the function's result, and the arrays of that."""
    xs = [_core.at_own_vertex(call.take(x)) for x in leaves(primals) if x is not None]
    for x in xs:
        if not is_float(x.dtype):
            raise TypeError(f"{call.name}: only floats can be differentiated, but an argument is {x.dtype}")
    result = f(*_like(primals, map(as_variable, xs)))
    return xs, result, [call.lifted(y) for y in leaves(result) if y is not None]


def _paired(call: Transform, what: str, given: Tree, tree: Tree, arrays: Arrays) -> list[ndarray | None]:
    """The tangents or cotangents for the arrays of a tree. None stands for zeros."""
    found: list[Any] = []

    def walk(given: Tree, tree: Tree) -> None:
        if given is None or tree is None:
            found.extend(None for leaf in leaves(tree) if leaf is not None)
        elif isinstance(tree, dict) and isinstance(given, dict) and tree.keys() == given.keys():
            for key, item in tree.items():
                walk(given[key], item)
        elif isinstance(tree, list | tuple) and isinstance(given, list | tuple) and len(tree) == len(given):
            for pair in zip(given, tree):
                walk(*pair)
        elif isinstance(tree, list | tuple | dict) or isinstance(given, list | tuple | dict):
            outline = functools.partial(map_leaves, lambda leaf: getattr(leaf, "shape", leaf))
            raise ValueError(f"{call.name}: the {what}s are nested as {outline(given)}, but must be as {outline(tree)}")
        else:
            found.append(given)

    def checked(value: Any, like: ndarray) -> ndarray | None:
        if value is None or not is_float(like.dtype):
            return None
        array = _full(like, value, ()) if isinstance(value, int | float) else call.take(value, f"a {what}")
        if array.shape != like.shape:
            raise ValueError(f"{call.name}: a {what} has shape {array.shape}, but must have {like.shape}")
        return array.astype(like.dtype, copy=False)

    walk(given, tree)
    return [checked(value, like) for value, like in zip(found, arrays)]


def _pushforward(xs: Arrays, ys: Arrays) -> Callable[[Arrays, bool], list[Any]]:
    """The map from tangents of xs to those of ys. A pullback is linear, so this is the pullback of that."""
    seeds = [_core.at_own_vertex(_full(y, 1)) if y.is_backprop_required() else None for y in ys]
    gxs = gradients(ys, xs, seeds, True)
    return lambda tangents, again: gradients(gxs, seeds, tangents, again)


def vjp(f: Function, *primals: Tree) -> tuple[Tree, Callable[[Tree], tuple[Tree, ...]]]:
    """The result of ``f(*primals)``, and a pullback that multiplies vectors by its Jacobian from the left.

    The pullback takes cotangents that are nested and shaped as the result, and gives a tuple with the gradient of each
    primal. It may be called any number of times.

    >>> y, pullback = chainer.transforms.vjp(F.square, np.array([1.0, 2.0]))
    >>> pullback(np.ones(2))
    (variable([2., 4.]),)
    """
    _require_callable("vjp", f)
    with Transform("vjp", f, True) as forward:
        xs, result, ys = _evaluate(forward, f, primals)

    def pullback(cotangents: Tree) -> tuple[Tree, ...]:
        with Transform("vjp", f, False, forward) as call:
            gys = _paired(call, "cotangent", cotangents, result, ys)
            gxs = _or_zeros(gradients(ys, xs, gys, call.is_differentiable(ys)), xs)
        return _like(primals, call.give(gxs))

    return _like(result, forward.give(ys)), pullback


def jvp(f: Function, primals: Tree, tangents: Tree) -> tuple[Tree, Tree]:
    """The result of ``f(*primals)``, and how fast it changes as the primals move along the tangents.

    Args:
        f: The function.
        primals: A tuple or a list of its arguments. Anything else is its only argument.
        tangents: The direction, nested and shaped as ``primals``. None stands for zeros.

    >>> y, tangent = chainer.transforms.jvp(F.square, (np.array([1.0, 2.0]),), (np.array([1.0, 0.0]),))
    >>> tangent
    variable([2., 0.])
    """
    _require_callable("jvp", f)
    with Transform("jvp", f, True) as call:
        xs, result, ys = _evaluate(call, f, primals if isinstance(primals, list | tuple) else (primals,))
        directions = _paired(call, "tangent", tangents, primals, xs)
        slopes = _or_zeros(_pushforward(xs, ys)(directions, call.is_differentiable(ys)), ys)
    return _like((result, result), call.give([*ys, *slopes]))


def hvp(f: Function, primals: Tree, tangents: Tree) -> Tree:
    """The Hessian of a scalar function at the primals, times the tangents, without forming the Hessian.

    The arguments are those of ``jvp``, and the result is nested and shaped as ``primals``.

    >>> chainer.transforms.hvp(lambda x: F.sum(x**3), np.array([1.0, 2.0]), np.ones(2))
    variable([ 6., 12.])
    """
    _require_callable("hvp", f)
    with Transform("hvp", f, True) as call:
        xs, _, ys = _evaluate(call, f, primals if isinstance(primals, list | tuple) else (primals,))
        directions = _paired(call, "tangent", tangents, primals, xs)
        gxs = gradients(ys, xs, [_full(_only_scalar("hvp", ys), 1)], True)
        products = _or_zeros(gradients(gxs, xs, directions, call.is_differentiable(ys)), xs)
    return _like(primals, call.give(products))


def _only_scalar(name: str, ys: Arrays) -> ndarray:
    if len(ys) != 1 or ys[0].size != 1 or not is_float(ys[0].dtype):
        shown = ", ".join(f"{y.dtype}{y.shape}" for y in ys) or "nothing"
        raise ValueError(f"{name}: the function must return one float, but it returns {shown}")
    return ys[0]


def _on_basis(call: Transform, linear: Callable[[ndarray], Arrays], like: ndarray, likes: Arrays) -> list[ndarray]:
    """A linear map's results for each unit vector of the shape of ``like``, with those axes first."""
    size = like.size
    if size == 1:
        results: Arrays = _or_zeros(linear(_full(like, 1)), likes)
    else:
        basis = _core.embed(_full(like, 1, ()), (size * size,), (slice(None, None, size + 1),))
        batcher = Batcher(call.name, size, same_noise=True)
        results = batcher.run(lambda unit: _or_zeros(linear(unit), likes), [basis.reshape((size, *like.shape))])
        call.scope.looped |= batcher.looped
    return [result.reshape(like.shape + other.shape) for result, other in zip(results, likes)]


def _jacobian_blocks(call: Transform, xs: Arrays, ys: Arrays) -> list[ndarray]:
    """For each of ys, its block for each of xs. It takes a pass for each row, or for each column if those are few."""
    again = call.is_differentiable(ys)
    if call.scope.has_custom_nodes or 2 * sum(x.size for x in xs) >= sum(y.size for y in ys):
        rows = (_on_basis(call, lambda gy, y=y: gradients([y], xs, [gy], again), y, xs) for y in ys)  # type: ignore[misc]
        return [block for row in rows for block in row]
    push = _pushforward(xs, ys)
    columns = [
        _on_basis(call, lambda t, x=x: push([t if other is x else None for other in xs], again), x, ys)  # type: ignore[misc]
        for x in xs
    ]
    return [
        column[i].transpose((*range(x.ndim, x.ndim + y.ndim), *range(x.ndim))).astype(x.dtype, copy=False)
        for i, y in enumerate(ys)
        for x, column in zip(xs, columns)
    ]


def _jacobian(name: str, f: Function, argnums: int | Sequence[int], owner: Function) -> Function:
    _require_callable(name, f)
    is_single = not isinstance(argnums, list | tuple)
    numbers = [operator.index(number) for number in leaves(argnums)]

    def differentiated(*args: Any, **kwargs: Any) -> Tree:
        places = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
        if len(set(places)) != len(numbers):
            raise ValueError(f"{name}: argnums is {argnums}, which must name different ones of {len(args)} arguments")

        def of_primals(*primals: Tree) -> Tree:
            given = dict(zip(places, primals))
            return f(*(given.get(i, arg) for i, arg in enumerate(args)), **kwargs)

        primals = tuple(args[i] for i in places)
        with Transform(name, owner, True) as call:
            xs, result, ys = _evaluate(call, of_primals, primals)
            for y in ys:
                if not is_float(y.dtype):
                    raise TypeError(f"{name}: only floats have derivatives, but a result is {y.dtype}")
            blocks = _jacobian_blocks(call, xs, ys)
        remaining = iter(call.give(blocks))
        return _like(result, (_like(primals[0] if is_single else primals, remaining) for _ in ys))

    return differentiated


def jacobian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function with the arguments of f, which gives the derivative of each item of f's result by each of an argument.

    Its shape is the result's followed by the argument's, so for a scalar function it is the gradient. If the result is
    nested, each of its arrays is replaced by its derivatives, which are nested as the argument is.

    Args:
        f: The function. It runs once, and all rows, or all columns if those are few, are found as one batch.
        argnums: The position of the argument, or a tuple of positions for a tuple of Jacobians.

    >>> chainer.transforms.jacobian(F.square)(np.array([1.0, 2.0])).array
    array([[2., 0.],
           [0., 4.]])
    """
    return _jacobian("jacobian", f, argnums, f)


def hessian(f: Function, argnums: int | Sequence[int] = 0) -> Function:
    """A function that gives the second derivatives of f: ``jacobian(jacobian(f, argnums), argnums)``.

    Its shape is the result's, followed twice by the argument's.

    >>> chainer.transforms.hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 2.0])).array
    array([[4., 2.],
           [2., 0.]])
    """
    return _jacobian("hessian", _jacobian("hessian", f, argnums, f), argnums, f)


def vmap(f: Function, in_axes: Tree = 0, out_axes: Tree = 0) -> Function:
    """A function that gives what f would for each example of a batch, stacked. Each operation runs once for all.

    An operation that has no batching rule, such as a FunctionNode that is written in NumPy, runs in a loop, with one
    RuntimeWarning. Noise from ``chainer.functions`` differs between examples, and what f reports is averaged over them.
    f cannot read values that differ between examples on the host, write them in place, or keep them for a later call.

    Args:
        f: The function of one example.
        in_axes: The axis along which the examples lie, or None for an argument that they share. One serves for all
            positional arguments; a tuple has one for each, and may be nested as they are. Keyword arguments are shared.
        out_axes: Where the examples' axis goes in each result, in the same form.

    >>> dot = lambda a, b: F.sum(a * b)
    >>> chainer.transforms.vmap(dot, (0, None))(np.arange(6.0).reshape(3, 2), np.ones(2))
    variable([1., 5., 9.])
    """
    _require_callable("vmap", f)

    def batched(*args: Any, **kwargs: Any) -> Tree:
        return mapped(Transform("vmap", f, False), functools.partial(f, **kwargs), args, in_axes, out_axes)

    return batched


def per_example_grads(lossfun: Function, link: Link, *batch: Tree) -> dict[str, Variable]:
    """The gradient of each example's loss, for each parameter of the link. Their own gradients stay as they are.

    Args:
        lossfun: Gives a scalar. It is called as ``lossfun(*batch)`` would be, but as if on batches of one. It must not
            normalize by batch statistics.
        link: The model.
        batch: Arrays or Variables with the examples along their first axes.

    Returns:
        For each path of ``link.namedparams()``, the gradients, with the examples' axis first. They are zero for a
        parameter that the loss does not use, and for a frozen one a broadcast zero, which takes no memory. One that
        still has no array is left out.

    >>> model = L.Linear(3, 2)
    >>> x, t = np.ones((5, 3), "float32"), np.zeros(5, "int32")
    >>> grads = chainer.transforms.per_example_grads(lambda x, t: F.softmax_cross_entropy(model(x), t), model, x, t)
    >>> grads["/W"].shape
    (5, 2, 3)
    """
    _require_callable("per_example_grads", lossfun)
    if not isinstance(link, Link):
        raise TypeError(f"per_example_grads: link must be a Link, not {type(link).__name__}")
    call = Transform("per_example_grads", lossfun, True)

    def of_example(*example: Tree) -> tuple[ndarray, dict[str, ndarray]]:
        ones = map_leaves(lambda x: None if x is None else as_variable(x._stored_array_[None]), example)
        loss = _only_scalar(call.name, [call.lifted(y) for y in leaves(lossfun(*ones))])
        params = {path: param for path, param in link.namedparams(False) if param.requires_grad}
        call.scope.require_no_path_to(list(params.values()))
        xs = [call.lifted(param) for param in params.values()]
        found = gradients([loss], xs, [_full(loss, 1)], call.is_differentiable([loss]))
        return loss, dict(zip(params, _or_zeros(found, xs)))

    def zeros(param: Variable) -> Variable:
        with param.device.create_context():
            return as_variable(param.xp.broadcast_to(param.xp.zeros((), param.dtype), (len(losses), *param.shape)))

    losses, grads = mapped(call, of_example, batch, 0, 0, statistics=False)
    return {path: grads[path] if path in grads else zeros(param) for path, param in link.namedparams(False)}
