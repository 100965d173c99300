"""A Variable's place in the graph, which can outlive the Variable and its array."""

import weakref
from typing import TYPE_CHECKING, Any

from chainer.utils import argument

if TYPE_CHECKING:
    from chainer._graph_member import GraphMember
    from chainer.function_node import FunctionNode
    from chainer.variable import Variable


class VariableNode:
    """Links a Variable to the function that made it. It holds the array only if backward will need it."""

    # The extension fills these in directly.
    __slots__ = (
        "__dict__", "__weakref__", "_creator_node", "_data", "_rank", "_requires_grad", "_variable", "dtype", "name",
        "shape",
    )  # fmt: skip

    def __init__(self, variable: "GraphMember", name: str | None, **kwargs: Any) -> None:
        argument.parse_kwargs(kwargs, grad='a VariableNode has no gradient of its own: pass "grad" to Variable')
        self._variable: weakref.ref[Any] | None = weakref.ref(variable)
        self._creator_node: FunctionNode | None = None
        self._data: Any = None
        self._rank = 0
        self._requires_grad: bool = variable._requires_grad
        self.name = name
        self._describe(variable._data[0])

    def _describe(self, array: Any) -> None:
        self.shape: Any = None if array is None else array.shape
        self.dtype: Any = None if array is None else array.dtype

    @property
    def creator_node(self) -> "FunctionNode | None":
        """The node of the function that made the Variable, or None for a leaf."""
        return self._creator_node

    @creator_node.setter
    def creator_node(self, node: Any) -> None:
        if getattr(type(node), "_is_old_style", False):
            node = node.node
        if node is not None:
            self._rank = node.rank + 1
        self._creator_node = node

    @property
    def creator(self) -> Any:
        """Like ``creator_node``, but an old-style Function is given as itself and not as its adapter."""
        node: Any = self._creator_node
        return node.function if getattr(type(node), "_is_adapter", False) else node

    @creator.setter
    def creator(self, function: Any) -> None:
        self.creator_node = function

    @property
    def data(self) -> Any:
        """The array if it was retained, otherwise None."""
        return self._data

    @data.setter
    def data(self, array: Any) -> None:
        self._data = array
        self._describe(array)

    @property
    def grad(self) -> Any:
        """The Variable's gradient as an array, if both exist."""
        variable = self.get_variable_or_none()
        return None if variable is None else variable.grad

    @property
    def grad_var(self) -> "Variable | None":
        """The Variable's gradient as a Variable, if both exist."""
        variable = self.get_variable_or_none()
        return None if variable is None else variable.grad_var

    @property
    def label(self) -> str:
        """The shape and dtype, as graphs show them."""
        return f"({', '.join(map(str, self.shape))}), {self.dtype}" if self.shape else str(self.dtype)

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from a leaf."""
        return self._rank

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this node."""
        return self._requires_grad

    def get_variable_or_none(self) -> "Variable | None":
        """The Variable, or None if it has been freed."""
        return None if self._variable is None else self._variable()

    def get_variable(self) -> "Variable":
        """The Variable, or if it has been freed, a new one with this node and the retained array."""
        variable = self.get_variable_or_none()
        if variable is None:
            from chainer.variable import Variable

            variable = Variable(self._data, requires_grad=self._requires_grad)
            variable._graph_node = self
        return variable

    def set_creator(self, creator: Any) -> None:
        """Sets ``creator``."""
        self.creator = creator

    def set_creator_node(self, creator_node: "FunctionNode | None") -> None:
        """Sets ``creator_node``."""
        self.creator_node = creator_node

    def unchain(self) -> None:
        """Forgets the creator, making this a leaf."""
        self._creator_node = None

    def retain_data(self) -> None:
        """Keeps the Variable's array for as long as this node lives."""
        variable = self.get_variable_or_none()
        if variable is None:
            raise RuntimeError("cannot retain the array: its Variable has been freed")
        self.data = variable._data[0]
