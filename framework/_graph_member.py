"""The part of Variable that has a place in the Python graph."""

from typing import TYPE_CHECKING, Any

from chainer._array_holder import ArrayHolder
from chainer._variable_node import VariableNode

if TYPE_CHECKING:
    from chainer.function_node import FunctionNode


class GraphMember(ArrayHolder):
    """An array with a VariableNode. A core array has none, so that most of this raises RuntimeError for one."""

    __slots__ = ("_graph_node", "_requires_grad")
    _graph_node: VariableNode | None  # Made when first needed.
    _requires_grad: bool
    _name_: str | None = None

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes a gradient for this Variable."""
        return self._requires_grad

    @property
    def name(self) -> str | None:
        """A name for printing and for graphs."""
        return self._name_ if self._graph_node is None else self._graph_node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name_ = name
        if self._graph_node is not None:
            self._graph_node.name = name

    @property
    def node(self) -> VariableNode:
        """This Variable's place in the Python graph."""
        if self._has_chainerx_array:
            raise RuntimeError("a Variable that holds a chainerx array has no Python graph: its graph is the core's")
        if self._graph_node is None:
            self._graph_node = VariableNode(self, self._name_)
        return self._graph_node

    @property
    def _node(self) -> VariableNode | None:
        return None if self._has_chainerx_array else self.node

    @property
    def creator(self) -> Any:
        """The FunctionNode or old-style Function that made this Variable, or None for a leaf."""
        return self.node.creator

    @creator.setter
    def creator(self, function: Any) -> None:
        self.node.creator = function

    @property
    def creator_node(self) -> "FunctionNode | None":
        """The FunctionNode that made this Variable, or None for a leaf."""
        return self.node.creator_node

    @creator_node.setter
    def creator_node(self, node: "FunctionNode | None") -> None:
        self.node.creator_node = node

    @property
    def rank(self) -> int:
        """The number of functions on the longest path from a leaf."""
        return self.node.rank

    @property
    def label(self) -> str:
        """The shape and dtype, as graphs show them."""
        return self.node.label

    def set_creator(self, gen_func: Any) -> None:
        """Sets ``creator``."""
        self.creator = gen_func

    def set_creator_node(self, fnode: "FunctionNode | None") -> None:
        """Sets ``creator_node``."""
        self.creator_node = fnode

    def retain_data(self) -> None:
        """Has the graph keep the array after this Variable is freed."""
        self.node.data = self._data[0]

    def unchain(self) -> None:
        """Forgets the creator, making this Variable a leaf."""
        self.node.unchain()

    def unchain_backward(self) -> None:
        """Takes apart the whole graph behind this Variable, as truncated backprop through time needs."""
        pending = [self.node.creator_node]
        while pending:
            function = pending.pop()
            if function is not None and function.inputs is not None:
                pending.extend(node.creator_node for node in function.inputs)
                function.unchain()
