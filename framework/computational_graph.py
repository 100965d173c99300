"""Drawing the graph behind some Variables, in Graphviz's DOT language."""

from collections import defaultdict
from typing import Any

from chainer.function_node import FunctionNode
from chainer.variable import Variable, VariableNode
from chainerx import _core

_Style = dict[str, str] | str | None
_Edge = tuple[Any, Any]

_VARIABLE_STYLE = {"shape": "octagon", "fillcolor": "#E0E0E0", "style": "filled"}
_FUNCTION_STYLE = {"shape": "record", "fillcolor": "#6495ED", "style": "filled"}


def _is_variable(node: Any) -> bool:
    return isinstance(node, VariableNode | _core.GraphVertex)


def _text(node: Any, show_name: bool) -> str:
    if isinstance(node, _core.GraphNode):
        return node.name
    if isinstance(node, _core.GraphVertex):
        return f"{node.shape}, {node.dtype}" if node.shape else str(node.dtype)
    if show_name and isinstance(node, VariableNode) and node.name is not None:
        return f"{node.name}: {node.label}"
    return node.label


def _escape(text: str, special: str) -> str:
    return "".join(f"\\{c}" if c in special else c for c in text).replace("\n", "\\n")


class DotNode:
    """A variable or a function, with the attributes that it is drawn with.

    ``attribute`` adds DOT attributes, and ``show_name`` puts a variable's name in its label.
    """

    def __init__(self, node: Any, attribute: dict[str, str] | None = None, show_name: bool = True) -> None:
        self.node = node
        self.id_ = id(node)
        shape = "oval" if _is_variable(node) else "box"
        self.attribute = {"label": _text(node, show_name), "shape": shape, **(attribute or {})}

    @property
    def label(self) -> str:
        """The node's statement in DOT."""
        # A name is only ever text: in a record, even bars and brackets would be syntax.
        special = '\\"{}|<>' if self.attribute["shape"] in ("record", "Mrecord") else '\\"'
        values = {key: _escape(str(value), special if key == "label" else '"') for key, value in self.attribute.items()}
        fields = (f'{key}="{value}"' for key, value in values.items())
        return f"{self.id_} [{','.join(fields)}];"


def _bypass_variables(edges: list[_Edge]) -> list[_Edge]:
    """Edges from each function straight to the functions that use its outputs."""
    creators = defaultdict(list)
    for head, tail in edges:
        if _is_variable(tail):
            creators[id(tail)].append(head)
    bypasses = [(creator, tail) for head, tail in edges for creator in creators.get(id(head), ())]
    return list({(id(head), id(tail)): (head, tail) for head, tail in bypasses}.values())


class ComputationalGraph:
    """Variables and functions, and the edges between them as pairs.

    ``variable_style``, ``function_style``, ``rankdir``, ``remove_variable`` and ``show_name`` are as in
    ``build_computational_graph``.
    """

    def __init__(
        self,
        nodes: list[Any],
        edges: list[_Edge],
        variable_style: _Style = "default",
        function_style: _Style = "default",
        rankdir: str = "TB",
        remove_variable: bool = False,
        show_name: bool = True,
    ) -> None:
        if rankdir not in ("TB", "BT", "LR", "RL"):
            raise ValueError(f"rankdir must be 'TB', 'BT', 'LR' or 'RL', not {rankdir!r}")
        self.nodes = nodes
        self.edges = edges
        self.variable_style = _resolve_style(variable_style, _VARIABLE_STYLE)
        self.function_style = _resolve_style(function_style, _FUNCTION_STYLE)
        self.rankdir = rankdir
        self.remove_variable = remove_variable
        self.show_name = show_name

    def dump(self, format: str = "dot") -> str:
        """The graph as text. The only ``format`` is "dot"."""
        if format != "dot":
            raise NotImplementedError(f"the only format is 'dot', not {format!r}")
        nodes, edges = self.nodes, self.edges
        if self.remove_variable:
            nodes, edges = [node for node in nodes if not _is_variable(node)], _bypass_variables(edges)
        statements = [
            DotNode(node, self.variable_style if _is_variable(node) else self.function_style, self.show_name).label
            for node in nodes
        ]
        statements += [f"{id(head)} -> {id(tail)};" for head, tail in edges]
        return f"digraph graphname{{rankdir={self.rankdir};{''.join(statements)}}}"


def _resolve_style(style: _Style, default: dict[str, str]) -> dict[str, str] | None:
    if style == "default":
        return dict(default)
    if isinstance(style, str):
        raise ValueError(f"a style must be a dict of DOT attributes, 'default' or None, not {style!r}")
    return style


def _root(output: Any) -> Any:
    if isinstance(output, Variable):
        array = output._stored_array_
        return _core.vertex_of(array) if isinstance(array, _core.ndarray) else output.node
    if not isinstance(output, VariableNode | FunctionNode):
        raise TypeError(f"an output must be a Variable, a VariableNode or a FunctionNode, not {type(output)}")
    return output


def _sources(node: Any) -> list[Any]:
    if not _is_variable(node):
        return [x for x in node.inputs or () if x is not None]
    creator = node.creator_node if isinstance(node, VariableNode) else node.creator
    return [] if creator is None else [creator]


def build_computational_graph(
    outputs: Any,
    remove_split: bool = True,
    variable_style: _Style = "default",
    function_style: _Style = "default",
    rankdir: str = "TB",
    remove_variable: bool = False,
    show_name: bool = True,
) -> ComputationalGraph:
    """Everything that the outputs were computed from. Call ``dump`` on the result.

    For Variables that hold core arrays, the functions are the core's operations.

    Args:
        outputs: Variables or nodes.
        remove_split: Must be True.
        variable_style, function_style: Dicts of DOT attributes.
        rankdir: The direction of the drawing: "TB" (top to bottom), "BT", "LR" or "RL".
        remove_variable: Draws only the functions.
        show_name: Puts each variable's name in its label.
    """
    if not remove_split:
        raise ValueError("remove_split must be True")
    if isinstance(outputs, Variable | VariableNode | FunctionNode):
        outputs = [outputs]
    # The core makes a new object each time it is asked, so the first of those that are equal stands for all.
    nodes: dict[Any, Any] = {}
    pending = []

    def visit(node: Any) -> Any:
        key = node if isinstance(node, _core.GraphVertex | _core.GraphNode) else id(node)
        if key not in nodes:
            nodes[key] = node
            pending.append(node)
        return nodes[key]

    for root in map(_root, outputs):
        if root is not None:
            visit(root)
    edges: list[_Edge] = []
    while pending:
        node = pending.pop()
        sources = {id(source): source for source in map(visit, _sources(node))}
        edges += [(source, node) for source in sources.values()]
    return ComputationalGraph(
        list(nodes.values()), edges, variable_style, function_style, rankdir, remove_variable, show_name
    )
