"""What a call depends on besides its arguments, so that ``forget`` can repeat it."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from chainer import backend
from chainer.backends.gpu import copy_beside
from chainer.configuration import config, global_config, using_config
from chainer.link import Link
from chainer.link_hook import LinkHook
from chainer.reporter import Reporter
from chainer.variable import Parameter, Variable
from chainerx._host import keys
from chainerx._nesting import leaves, map_leaves


class _Deaf(Reporter):
    def report(self, values: Any, observer: object = None) -> None:
        pass


class _OnCall(LinkHook):
    def __init__(self, callback: Callable[[Link], None]) -> None:
        self.name, self.callback = f"forget-{id(self)}", callback

    def forward_preprocess(self, args: Any) -> None:
        self.callback(args.link)


def _attributes(link: Link, attributes: dict[str, Any]) -> dict[str, Any]:
    """A copy in which the persistent arrays, which calls write to, are copies too."""
    arrays = {name for name in link._persistent if isinstance(attributes.get(name), backend.get_array_types())}
    return attributes | {name: copy_beside(attributes[name]) for name in arrays}


def _is_computed(value: Any) -> bool:
    return isinstance(value, Variable) and value.requires_grad and not isinstance(value, Parameter)


def _replace(attributes: dict[str, Any], new: dict[str, Any]) -> None:
    attributes.update(new)
    for name in attributes.keys() - new.keys():
        del attributes[name]


def _cells(func: Any) -> list[tuple[Any, Any]]:
    """The bound variables of a closure and their values."""
    found = []
    for cell in getattr(func, "__closure__", None) or ():
        with contextlib.suppress(ValueError):
            found.append((cell, cell.cell_contents))
    return found


class Circumstances:
    """The settings, the noise, the closure and the state of the links, as one call of ``func`` found them."""

    keeps_state = False  # The call left on a link something that cannot be made again.
    initialized = False  # It gave some parameter its first values.

    def __init__(self, func: Callable[..., Any]) -> None:
        self._settings = vars(global_config) | vars(config) | {"in_recomputing": True}
        del self._settings["debug"]
        self._random_states = numpy.random.get_state(), random.getstate()
        self._keys: list[Any] = []
        self._cells = _cells(func)
        self._links: dict[int, tuple[Link, dict[str, Any]]] = {}
        self._empty: list[Parameter] = []
        for value in (getattr(func, "__self__", None), *(value for _, value in self._cells)):
            if isinstance(value, Link):
                self._note(value)

    def _note(self, link: Link) -> None:
        if id(link) not in self._links:
            self._links[id(link)] = link, _attributes(link, vars(link))
            self._empty += [p for name in link._params if (p := getattr(link, name)).array is None]

    @contextlib.contextmanager
    def noted(self) -> Iterator[None]:
        """The block of the first call."""
        source = keys.source

        # Keys are kept, since a layer that initializes itself draws from the same generator only the first time.
        def draw(device: Any) -> Any:
            self._keys.append(source(device))
            return self._keys[-1]

        keys.source = draw
        try:
            with _OnCall(self._note):
                yield
        finally:
            keys.source = source
        self.initialized = any(p.array is not None for p in self._empty)
        for link, before in self._links.values():
            changed = {name: value for name, value in vars(link).items() if value is not before.get(name)}
            self.keeps_state |= any(map(_is_computed, leaves(changed))) or not link._persistent <= before.keys()
            if self.initialized:  # The sizes and statistics that came with the parameters.
                before.update({name: value for name, value in changed.items() if before.get(name) is None})
            if "_averages_used_" in before:  # Batch renormalization's own record, which is of an earlier call.
                before["_averages_used_"] = None

    def detach_all_but(self, is_used: Callable[[Variable], bool]) -> None:
        """Lets go of other graphs. A loss that a link kept from the last step would chain all the steps together."""

        def is_foreign(value: Any) -> bool:
            return _is_computed(value) and not is_used(value)

        for _, before in self._links.values():
            for name, value in before.items():
                if any(map(is_foreign, leaves(value))):
                    before[name] = map_leaves(lambda item: item.detach() if is_foreign(item) else item, value)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """A block in which the call can be repeated, and after which nothing shows that it was."""
        with contextlib.ExitStack() as stack:
            for name, value in self._settings.items():
                if getattr(config, name, None) is not value:
                    stack.enter_context(using_config(name, value))
            stack.enter_context(_Deaf())

            stack.callback(numpy.random.set_state, numpy.random.get_state())
            stack.callback(random.setstate, random.getstate())
            numpy.random.set_state(self._random_states[0])
            random.setstate(self._random_states[1])
            source, drawn = keys.source, iter(self._keys)
            stack.callback(setattr, keys, "source", source)
            keys.source = lambda device: next(drawn, source(device))  # Drawing keeps the generator in step.

            for cell, value in self._cells:
                with contextlib.suppress(ValueError):
                    stack.callback(setattr, cell, "cell_contents", cell.cell_contents)
                cell.cell_contents = value
            for link, before in self._links.values():
                stack.callback(_replace, vars(link), dict(vars(link)))
                _replace(vars(link), _attributes(link, before))
            yield
