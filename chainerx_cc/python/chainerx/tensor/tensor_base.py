"""The Tensor class."""

import warnings
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy

from chainerx.tensor import _graph
from chainerx.tensor._graph import Vertex
from chainerx.tensor._modes import modes

__all__ = ["Tensor", "asarray", "astensor", "tensor"]


class Creator:
    """The built-in operation that made a tensor."""

    def __init__(self, name: str, inputs: list[Vertex]) -> None:
        self.name, self._inputs = name, inputs

    def __repr__(self) -> str:
        return f"<operation {self.name}>"

    @property
    def variables(self) -> tuple["Tensor", ...]:
        """The input tensors, as they were when the operation ran."""
        return tuple(map(tensor_of, self._inputs))


def is_constant(data: numpy.ndarray, constant: bool | None) -> bool:
    if constant is not None and not isinstance(constant, bool):
        raise TypeError(f"constant must be True, False or None, not {constant!r}")
    kind = "f" if data.dtype in _graph.FLOATS else data.dtype.kind
    if kind != "f" and modes.autodiff:
        if kind not in "iub":
            raise TypeError(f"a tensor holds floats, integers or booleans, not {data.dtype}")
        if constant is False:
            raise ValueError(f"a tensor of dtype {data.dtype} has no gradient, so it must be constant")
    return kind != "f" if constant is None else constant


class Tensor:
    """A NumPy array that records what is computed from it, views and in-place updates included.

    Args:
        x: Anything that ``numpy.array`` takes. A tensor's graph is not carried over.
        constant: True if no gradient is wanted. By default floats get one, and integers and booleans cannot.
        copy: With False, an array of the right dtype is shared.
        ndmin: Axes of size 1 are put in front until there are this many.
    """

    __array_priority__ = 15.0
    __hash__ = None  # type: ignore[assignment]

    # Only a view has these.
    _base: "Tensor | None" = None
    _parent: Any = None
    _view: Any = None  # how it is taken from its parent: the name, compute and trace for `apply`
    _view_grad: numpy.ndarray | None = None

    def __init__(
        self, x: Any, *, dtype: Any = None, constant: bool | None = None, copy: bool = True, ndmin: int = 0
    ) -> None:
        if not isinstance(ndmin, int | numpy.integer):
            raise TypeError(f"ndmin must be an int, not {ndmin!r}")
        data = numpy.array(x, dtype) if copy else numpy.asarray(x, dtype)
        if data.ndim < ndmin:
            data = data[(None,) * (ndmin - data.ndim)]
        self._vertex = Vertex(data, data.dtype, is_constant(data, constant))
        self._vertex.tensor = weakref.ref(self)

    def _become(self, vertex: Vertex) -> None:
        self._vertex.tensor = None
        self._vertex, vertex.tensor = vertex, weakref.ref(self)

    def _leave_base(self) -> None:
        self._base = self._parent = self._view = self._view_grad = None

    @property
    def grad(self) -> numpy.ndarray | None:
        """The gradient from the last backward pass, or None. That of a view is a view of its base's."""
        if self._base is None or self._base.constant:
            return self._vertex.gradient()
        return self._derive_grad()

    def _derive_grad(self) -> numpy.ndarray | None:
        whole = None if self._base is None or self.constant else self._base.grad
        if whole is None:
            return None
        # In a loop, since views of views may be nested to any depth.
        stale, view = [], self
        while view._base is self._base and not view.constant and getattr(view._view_grad, "base", None) is not whole:
            stale.append(view)
            if view._vertex.inputs is None:
                break
            view = view._parent
        source = None if not stale or view is stale[-1] else view.grad
        for view in reversed(stale):
            source = view._view_grad = None if source is None else view._view[1](source)
        return self._view_grad

    @property
    def base(self) -> "Tensor | None":
        """The tensor that owns the memory if this is a view, otherwise None."""
        return self._base

    @property
    def constant(self) -> bool:
        """Whether backpropagation stops here."""
        return self._vertex.constant

    @property
    def creator(self) -> Any:
        """The operation that made this tensor, until its graph is cleared. Its ``variables`` are its inputs."""
        vertex = self._vertex
        if vertex.inputs is None:
            return None
        if isinstance(vertex.operation, str):
            vertex.operation = Creator(vertex.operation, vertex.inputs)
        return vertex.operation

    @property
    def dtype(self) -> numpy.dtype[Any]:
        """The type of the items."""
        return self._vertex.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._vertex.stored.ndim

    @property
    def size(self) -> int:
        """The number of items."""
        return self._vertex.stored.size

    def backward(self, grad: Any = None) -> None:
        """Sets ``grad`` on every tensor that this one depends on, then clears the graph.

        ``grad`` is the gradient of this tensor itself, and broadcasts to it. The default, ones, differentiates its sum.
        """
        if not modes.autodiff:
            return
        vertex = self._vertex
        if not vertex.constant:
            seed = None if grad is None else numpy.broadcast_to(numpy.array(grad, self.dtype), self.shape)
            _graph.backward(vertex, seed)
        _graph.clear(vertex)

    def clear_graph(self) -> None:
        """Forgets how this tensor and all that it depends on were made, and unlocks their arrays."""
        _graph.clear(self._vertex)

    def null_grad(self) -> Self:
        """Drops the gradient, as entering a new operation does."""
        self._vertex.grad = self._view_grad = None
        return self

    def null_gradients(self, clear_graph: bool = True) -> None:
        """Does nothing but warn: gradients never accumulate between backward passes."""
        warnings.warn("null_gradients is not needed, and does nothing", FutureWarning, stacklevel=2)

    def copy(self, *, constant: bool | None = None) -> "Tensor":
        """A tensor in no graph with copies of the data and the gradient."""
        grad = self.grad
        constant = self.constant if constant is None else constant
        return restore(self.data.copy("K"), constant, None if grad is None else grad.copy("K"))

    def __copy__(self) -> "Tensor":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        duplicate = self.copy()
        return restore, (duplicate.data, duplicate.constant, duplicate.grad)

    def astype(
        self, dtype: Any, casting: Any = "unsafe", copy: bool = True, *, constant: bool | None = None
    ) -> "Tensor":
        """The data in another dtype, in no graph. With ``copy=False``, this tensor itself if nothing changes."""
        data = self.data.astype(dtype, casting=casting, copy=copy)
        if data is self.data and constant in (None, self.constant):
            return self
        return Tensor(data, constant=constant, copy=False)

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        return self.data.item()

    def _scalar(self) -> Any:
        if self.size != 1:
            raise TypeError(f"only a tensor with one element converts to a scalar, not one of shape {self.data.shape}")
        return self.item()

    def __float__(self) -> float:
        return float(self._scalar())

    def __int__(self) -> int:
        return int(self._scalar())

    def __index__(self) -> int:
        return self.data.__index__()

    def __bool__(self) -> bool:
        return bool(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return unwrap(item) in self.data

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> numpy.ndarray:
        if copy is False and dtype is not None and self.dtype != dtype:
            raise ValueError(f"a tensor of dtype {self.dtype} cannot become {dtype} without a copy")
        return numpy.array(self.data, dtype) if copy else numpy.asarray(self.data, dtype)

    def __repr__(self) -> str:
        return repr(self.data).replace("array", "Tensor", 1).replace("\n", "\n ").replace("\n \n", "\n\n")

    def __format__(self, spec: str) -> str:
        return format(self.data, spec) if spec else repr(self)

    if TYPE_CHECKING:  # _methods.py attaches the operators and array methods, and `data` and `shape`, which can be set
        data: numpy.ndarray
        shape: tuple[int, ...]

        def __getattr__(self, name: str) -> Any: ...
        def __getitem__(self, key: Any) -> "Tensor": ...


def restore(data: numpy.ndarray, constant: bool | None, grad: numpy.ndarray | None) -> Tensor:
    result = Tensor(data, constant=constant, copy=False)
    result._vertex.grad = None if result.constant else grad
    return result


def tensor(
    arr_like: Any, dtype: Any = None, *, constant: bool | None = None, copy: bool = True, ndmin: int = 0
) -> Tensor:
    """Makes a Tensor. With ``copy=False``, one that needs no change is passed through with its graph."""
    fits = isinstance(arr_like, Tensor) and (dtype is None or arr_like.dtype == dtype)
    if copy or not fits or (constant is not None and constant is not arr_like.constant):
        return Tensor(arr_like, dtype=dtype, constant=constant, copy=copy, ndmin=ndmin)
    missing = ndmin - arr_like.ndim
    return arr_like[(None,) * missing] if missing > 0 else arr_like


def astensor(t: Any, dtype: Any = None, *, constant: bool | None = None) -> Tensor:
    """``tensor`` without a copy where none is needed."""
    return tensor(t, dtype, constant=constant, copy=False)


def asarray(a: Any, dtype: Any = None, order: Any = None) -> numpy.ndarray:
    """A NumPy array, without a copy where none is needed."""
    return numpy.asarray(unwrap(a), dtype, order)


def unwrap(x: Any) -> Any:
    return x._vertex.data if isinstance(x, Tensor) else x


def tensor_of(vertex: Vertex) -> Tensor:
    """The vertex's tensor, or a new one if that is gone or has moved on."""
    if vertex.dtype is None:
        return Tensor(vertex.data, constant=True)
    result = vertex.tensor and vertex.tensor()
    if result is None:
        result = Tensor.__new__(Tensor)
        result._vertex, vertex.tensor = vertex, weakref.ref(result)
    return result
