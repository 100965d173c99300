"""Extensions that act on the graph behind reported variables."""

import os
import warnings
from typing import TYPE_CHECKING, Any

from chainer import reporter
from chainer._support.atomic import write_text
from chainer.configuration import config
from chainer.serializer import AbstractSerializer, Deserializer
from chainer.training.extension import Extension
from chainer.variable import Variable

if TYPE_CHECKING:
    from chainer.training.trainer import Trainer

_VARIABLE_STYLE = {"shape": "octagon", "fillcolor": "#E0E0E0", "style": "filled"}
_FUNCTION_STYLE = {"shape": "record", "fillcolor": "#6495ED", "style": "filled"}


class DumpGraph(Extension):
    """Writes the graph of the reported variable ``root_name`` in the DOT language, once, after the first iteration.

    If Graphviz is installed, a PNG image is made too. ``out_name`` is the old spelling of ``filename``.
    ``variable_style`` and ``function_style`` are dicts of DOT attributes.
    """

    default_name = "dump_graph"

    def __init__(
        self,
        root_name: str,
        filename: str | None = None,
        variable_style: dict[str, str] | None = None,
        function_style: dict[str, str] | None = None,
        *,
        out_name: str = "cg.dot",
    ) -> None:
        self._root_name = root_name
        self._filename = out_name if filename is None else filename
        self._variable_style = _VARIABLE_STYLE if variable_style is None else variable_style
        self._function_style = _FUNCTION_STYLE if function_style is None else function_style
        self._original_flag: bool | None = None
        self._flag_called = False

    def initialize(self, trainer: "Trainer") -> None:
        """Has reported variables keep their graph until it has been written."""
        if not self._flag_called:
            self._original_flag = config.keep_graph_on_report
            config.keep_graph_on_report = True

    def trigger(self, trainer: "Trainer") -> bool:
        """Whether the graph has yet to be written."""
        return not self._flag_called

    def __call__(self, trainer: "Trainer") -> None:
        from chainer.computational_graph import build_computational_graph

        try:
            root = trainer.observation[self._root_name]
            if not isinstance(root, Variable):
                raise TypeError(f"{self._root_name!r} is a {type(root).__name__}, not a Variable, so it has no graph")
            styles: Any = {"variable_style": self._variable_style, "function_style": self._function_style}
            path = os.path.join(trainer.out, self._filename)
            write_text(path, build_computational_graph([root], **styles).dump())
            _render(path)
        finally:
            self.finalize()
        self._flag_called = True

    def finalize(self) -> None:
        """Puts ``keep_graph_on_report`` back as it was."""
        # Of several DumpGraphs, only the first found the setting off.
        if self._original_flag is not None and not self._original_flag:
            config.keep_graph_on_report = self._original_flag
        self._original_flag = None

    def serialize(self, serializer: AbstractSerializer) -> None:
        """Saves or loads whether the graph has been written."""
        self._flag_called = serializer("_flag_called", self._flag_called)
        if not isinstance(serializer, Deserializer):
            serializer("_original_flag", bool(self._original_flag))  # Chainer needs it to read the file.


def is_graphviz_available() -> bool:
    """Whether Graphviz's ``dot`` program is on the path."""
    import shutil

    return shutil.which("dot") is not None


def _render(path: str) -> None:
    import subprocess

    if is_graphviz_available():
        path = os.path.abspath(path)
        try:
            subprocess.run(["dot", "-Tpng", path, "-o", os.path.splitext(path)[0] + ".png"], check=True, timeout=60)
        except subprocess.SubprocessError as error:
            warnings.warn(f"Graphviz could not draw {path}: {error}", stacklevel=2)


dump_graph = DumpGraph


class unchain_variables(Extension):
    """Frees the graphs that reported variables keep while ``keep_graph_on_report`` is on, after other extensions."""

    priority = 0

    def __init__(self) -> None:
        self._prev_flag: bool | None = None

    def initialize(self, _: "Trainer") -> None:
        """Notes whether the first iteration will keep its graphs."""
        self._prev_flag = config.keep_graph_on_report

    def trigger(self, _: "Trainer") -> bool | None:
        """Whether this iteration kept its graphs."""
        kept, self._prev_flag = self._prev_flag, config.keep_graph_on_report
        return kept

    def __call__(self, trainer: "Trainer") -> None:
        for key, value in trainer.observation.items():
            if isinstance(value, Variable):
                if value._has_chainerx_array:
                    trainer.observation[key] = reporter._without_graph(value)
                else:
                    value.unchain_backward()
