"""Links, which are callables that own parameters, and the containers that build models from them."""

import contextlib
import copy
import inspect
import reprlib
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, Self, TypeVar

import numpy

from chainer import backend, initializers
from chainer._compat.private_names import respelled
from chainer._graph import effects
from chainer._support import reprs
from chainer._support.casting import cast_members
from chainer._support.patterns import matching
from chainer.configuration import get_dtype
from chainer.device_resident import DeviceResident, DeviceResidentsVisitor
from chainer.link_hook import LinkHook, _ForwardPostprocessCallbackArgs, _ForwardPreprocessCallbackArgs, thread_hooks
from chainer.serializer import Deserializer, optional
from chainer.types import DTypeSpec, InitializerSpec, ShapeSpec
from chainer.variable import Parameter
from chainerx import _core
from chainerx._dtypes import DTYPES, is_float

if TYPE_CHECKING:
    from chainer.sequential import Sequential

__all__ = ["Chain", "ChainList", "Link"]


def _shape_and_dtype(spec: Any) -> tuple[Any, DTypeSpec]:
    """Reads the constructor's old notation: a shape, or a pair of a shape and a dtype."""
    has_dtype = isinstance(spec, tuple) and len(spec) == 2 and not isinstance(spec[1], int | numpy.integer)
    return spec if has_dtype else (spec, numpy.float32)


def _check_copy_mode(mode: str) -> None:
    if mode not in ("init", "copy", "share"):
        raise ValueError(f"mode must be 'init', 'copy' or 'share', not {mode!r}")


class _Running(threading.local):
    hooks = 0  # How many calls of link hooks this thread is in.
    twins: dict[int, tuple[Any, Any]] | None = None  # Each link and Parameter that a shared copy has met, and its twin.


_running = _Running()


@contextlib.contextmanager
def _in_hooks() -> Iterator[None]:
    _running.hooks += 1
    try:
        yield
    finally:
        _running.hooks -= 1


@contextlib.contextmanager
def _keeping_ties() -> Iterator[None]:
    """Lasts for the outermost ``copy``. No memo can be passed down, as subclasses override ``copy(mode)``."""
    outer = _running.twins
    _running.twins = {} if outer is None else outer
    try:
        yield
    finally:
        _running.twins = outer


def twin_of(member: Any) -> Any:
    """The one copy of a child or a Parameter that takes its place everywhere in a shared copy."""
    twins = _running.twins
    assert twins is not None
    if id(member) not in twins:
        twins[id(member)] = member, member.copy("share") if isinstance(member, Link) else copy.copy(member)
    return twins[id(member)][1]


class _NameFromPlace:
    """The name of a link that has been given a place, counted from the end of a Sequential, instead of one."""

    def __get__(self, link: "Link | None", owner: type | None = None) -> Any:
        if link is None:
            return self
        if "_place_" not in vars(link):
            raise AttributeError("name")
        tail, distance = vars(link)["_place_"]
        return str(tail.end - distance)


_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result", covariant=True)


class _HasForward(Protocol[_Parameters, _Result]):
    @property
    def forward(self) -> Callable[_Parameters, _Result]: ...


class _SignatureOfForward:
    """Has ``inspect.signature`` show a link's ``forward``, but a class's constructor."""

    def __get__(self, link: "Link | None", owner: type | None = None) -> inspect.Signature | None:
        if link is None or type(link).__call__ is not Link.__call__ or link._inherits_call_:
            return None
        return inspect.signature(link.forward) if hasattr(link, "forward") else None


class Link(DeviceResident):
    """A layer or a model. Subclasses assign Parameters inside ``init_scope`` and define ``forward``.

    A link owns *parameters*, which optimizers train, and *persistent values*, which are only saved and moved with it.
    ``name`` is its name in the chain that holds it.

    >>> class Gain(chainer.Link):
    ...     def __init__(self, size):
    ...         super().__init__()
    ...         with self.init_scope():
    ...             self.g = chainer.Parameter(2.0, (size,))
    ...
    ...     def forward(self, x):
    ...         return self.g * x
    >>> Gain(3)(np.ones((1, 3), np.float32))
    variable([[2., 2., 2.]])
    """

    forward: Callable[..., Any]
    name: Any = _NameFromPlace()
    __signature__ = _SignatureOfForward()

    # Class defaults keep these off the path of a plain call, and let a missing __init__ be reported.
    _constructed_ = False
    _within_init_scope = False
    _local_link_hooks: dict[str, LinkHook] | None = None
    _inherits_call_ = False
    _respelled_: tuple[str, ...] = ()  # Attributes that older pickles hold under plain private names.

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._params: set[str] = set()
        self._persistent: set[str] = set()
        self.name = None
        self._constructed_ = True
        for name, spec in params.items():
            self.add_param(name, *_shape_and_dtype(spec))

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        later_bases = cls.__mro__[cls.__mro__.index(Link) + 1 :]
        cls._inherits_call_ = any("__call__" in vars(base) for base in later_bases)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_constructed" in state and not state.keys() & {"_constructed_", "_Link__init_done"}:
            state = respelled(state, ("_constructed", *self._respelled_))
        vars(self).update(state)
        if vars(self).pop("_Link__init_done", False):  # Pickled by Chainer 7.
            self._constructed_ = True

    @classmethod
    def from_params(cls, *args: Any, **kwargs: Any) -> Self:
        """Makes a link around given weights, in the classes that support it."""
        raise NotImplementedError(f"{cls.__name__} does not implement from_params")

    def _check_constructed_(self) -> None:
        if not self._constructed_:
            raise RuntimeError(f"Link.__init__() has not been called: add super().__init__() to {type(self).__name__}")

    # Calling

    def _call_(
        self: _HasForward[_Parameters, _Result], *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        """Runs ``forward`` between the hooks."""
        if TYPE_CHECKING:
            assert isinstance(self, Link)
        if self._constructed_ and not (self._local_link_hooks or thread_hooks.by_name or self._inherits_call_):
            return self.forward(*args, **kwargs)
        self._check_constructed_()
        hooks = {**thread_hooks.by_name, **(self._local_link_hooks or {})}.values()
        call = _ForwardPreprocessCallbackArgs(self, "forward", args, kwargs)
        started = []
        try:
            with _in_hooks():
                for hook in hooks:
                    hook.forward_preprocess(call)
                    started.append(hook)
            # A mixin from before `forward` existed defines __call__.
            forward = super().__call__ if self._inherits_call_ else self.forward  # type: ignore[misc]
            out = forward(*args, **kwargs)
        except BaseException:
            for hook in reversed(started):
                hook._forward_failed_(call)
            raise
        result = _ForwardPostprocessCallbackArgs(self, "forward", args, kwargs, out)
        with _in_hooks():
            for hook in hooks:
                hook.forward_postprocess(result)
        return out

    __call__ = _call_  # As an attribute, it lets a subclass define __call__ with any parameters and pass a checker.

    @property
    def local_link_hooks(self) -> dict[str, LinkHook]:
        """This link's own hooks, by name."""
        if self._local_link_hooks is None:
            self._local_link_hooks = {}
        return self._local_link_hooks

    def add_hook(self, hook: LinkHook, name: str | None = None) -> Self:
        """Calls the hook around every call of this link. ``name`` defaults to the hook's."""
        if not isinstance(hook, LinkHook):
            raise TypeError(f"a hook must be a LinkHook, not {type(hook)}")
        name = hook.name if name is None else name
        if name in self.local_link_hooks:
            raise KeyError(f"a hook named {name!r} already exists")
        hook.added(self)
        self.local_link_hooks[name] = hook
        return self

    def delete_hook(self, name: str) -> None:
        """Removes the hook of this name."""
        if name not in self.local_link_hooks:
            raise KeyError(f"there is no hook named {name!r}")
        self.local_link_hooks[name].deleted(self)
        del self.local_link_hooks[name]

    # Registering

    @property
    def within_init_scope(self) -> bool:
        """Whether assigning a Parameter now would register it."""
        return self._within_init_scope

    @contextlib.contextmanager
    def init_scope(self) -> Iterator[None]:
        """A block in which Parameters, and on a Chain also links, are registered when assigned to attributes."""
        self._check_constructed_()
        before, self._within_init_scope = self._within_init_scope, True
        try:
            yield
        finally:
            self._within_init_scope = before

    def __setattr__(self, name: str, value: Any) -> None:
        if self._within_init_scope:
            self._register_(name, value)
        if self._constructed_ and name in self._params and not isinstance(value, Parameter | None):
            self._warn_of_lost_parameter_(name, value)
        super().__setattr__(name, value)

    def _warn_of_lost_parameter_(self, name: str, value: Any) -> None:
        # A hook may put other weights in a parameter's place for the length of a call.
        if isinstance(vars(self).get(name), Parameter) and not _running.hooks:
            warnings.warn(
                f"the Parameter {name} of {type(self).__name__} is being replaced by a {type(value).__name__}, which "
                f"cannot be trained: to change its values, write to {name}.array, as in `link.{name}.array += 1`",
                stacklevel=3,
            )

    def _register_(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            value.name = name
            self._params.add(name)
            self._persistent.discard(name)

    def __delattr__(self, name: str) -> None:
        self._params.discard(name)
        self._persistent.discard(name)
        super().__delattr__(name)

    def _check_unused_(self, name: str) -> None:
        if name in vars(self):
            raise AttributeError(f"cannot register {name!r}: {type(self).__name__} already has that attribute")

    def add_param(
        self,
        name: str,
        shape: ShapeSpec | None = None,
        dtype: DTypeSpec = numpy.float32,
        initializer: InitializerSpec = None,
    ) -> None:
        """Registers ``Parameter(initializer, shape)``. Without an initializer it holds NaN of the ``dtype``."""
        self._check_unused_(name)
        param = Parameter(initializers.NaN(dtype) if initializer is None else initializer, shape)
        with self.init_scope():
            setattr(self, name, param)

    def add_persistent(self, name: str, value: Any) -> None:
        """Sets a new attribute that is saved, loaded and moved with the link, but not trained."""
        self._check_unused_(name)
        vars(self)[name] = value
        self.register_persistent(name)

    def register_persistent(self, name: str) -> None:
        """Makes an existing attribute persistent."""
        if not hasattr(self, name):
            raise AttributeError(f"cannot make {name!r} persistent: {type(self).__name__} has no such attribute")
        self._persistent.add(name)
        self._params.discard(name)

    # Walking the tree. Containers say what they hold in these three methods.

    def _child_links_(self) -> Iterable["Link"]:
        return ()

    def _named_children_(self) -> Iterable[tuple[str, "Link"]]:
        return ()

    def _children_by_place_(self) -> dict[Any, "Link"]:
        """The children under keys that match between links of the same structure."""
        return dict(self._named_children_())

    def children(self) -> Iterator["Link"]:
        """The links directly inside this one."""
        yield from self._child_links_()

    def links(self, skipself: bool = False) -> Iterator["Link"]:
        """This link, unless ``skipself``, and all inside it."""
        if not skipself:
            yield self
        for child in self._child_links_():
            yield from child.links()

    def namedlinks(self, skipself: bool = False) -> Iterator[tuple[str, "Link"]]:
        """Like ``links(skipself)``, with paths such as ``"/"`` and ``"/block/conv"``."""
        if not skipself:
            yield "/", self
        for name, child in self._named_children_():
            yield f"/{name}", child
            for path, link in child.namedlinks(True):
                yield f"/{name}{path}", link

    def replace_links(self, pattern: "str | type[Link] | Iterable[str]", make: "Callable[[Any], Link]") -> list[str]:
        """Puts ``make(link)`` in the place of each link inside this one that matches, and returns their paths.

        ``pattern`` is a class, or one or several shell patterns for the paths of ``namedlinks``, in which ``*`` also
        matches slashes. One that matches nothing is an error. Links inside a match are left to ``make``, and a link
        that matches in several places gets one replacement. Call it before an optimizer's ``setup``.

        >>> model = L.MultiHeadAttention(8, 2).freeze()
        >>> model.replace_links(["*/query", "*/value"], lambda link: L.LoRA(link, rank=2))
        ['/query', '/value']
        """
        links = dict(self.namedlinks(skipself=True))
        if isinstance(pattern, type):
            chosen = {path for path, link in links.items() if isinstance(link, pattern)}
            if not chosen:
                raise ValueError(f"the model holds no {pattern.__name__}")
        else:
            patterns = [pattern] if isinstance(pattern, str) else pattern
            chosen = {path for each in patterns for path in matching(each, links)}
        paths = [path for path in links if path in chosen and not any(path.startswith(f"{p}/") for p in chosen)]
        made = _replacements({path: links[path] for path in paths}, make)
        for path in paths:
            parent, _, name = path.rpartition("/")
            links.get(parent, self)._replace_child_(name, made[id(links[path])])
        return paths

    def _replace_child_(self, name: str, link: "Link") -> None:
        raise NotImplementedError(f"the children of {type(self).__name__} cannot be replaced")

    def params(self, include_uninit: bool = True) -> Iterator[Parameter]:
        """All parameters: this link's in order of name, then each child's.

        Without ``include_uninit``, those that have no array yet are left out.
        """
        found = _core.gather_params(self, Link.params)
        return iter(found if include_uninit else [param for param in found if param.is_initialized])

    def namedparams(self, include_uninit: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Like ``params(include_uninit)``, with paths such as ``"/block/conv/W"``."""
        for name in sorted(self._params):
            param = vars(self)[name]
            if include_uninit or param.is_initialized:
                yield f"/{name}", param
        for name, child in self._named_children_():
            for path, param in child.namedparams(include_uninit):
                yield f"/{name}{path}", param

    def count_params(self) -> int:
        """The number of elements in the parameters. Those with no shape yet are left out, with a warning."""
        count = 0
        for path, param in self.namedparams():
            if param.is_initialized:
                count += param.size
            else:
                warnings.warn(f"{path} is not counted, since it has not been initialized", stacklevel=2)
        return count

    # Gradients

    def cleargrads(self) -> None:
        """Drops every gradient, so that the next backward pass starts from nothing."""
        for param in self.params():
            param.cleargrad()

    def zerograds(self) -> None:
        """Deprecated. Fills every gradient with zeros, which is slower than ``cleargrads``."""
        warnings.warn("zerograds is deprecated: use cleargrads", DeprecationWarning, stacklevel=2)
        for param in self.params():
            param.zerograd()

    def addgrads(self, link: "Link") -> None:
        """Adds the gradients of a link with the same structure, on any device, to this one's."""
        theirs = dict(link.namedparams())
        # A parameter that is tied in both links holds its whole gradient under each of its names.
        pairs = {(id(param), id(theirs[path])): (param, theirs[path]) for path, param in self.namedparams()}
        for param, source in pairs.values():
            param.addgrad(source)

    def freeze(self) -> Self:
        """Stops training the parameters, before or after an optimizer's ``setup``, and returns the link.

        A frozen parameter gets no gradient, optimizer state or decay, and does not count in clipping. Nothing is
        kept or computed for its gradient, though gradients still pass through the link to whatever comes before it.
        Running averages, such as batch normalization's, follow ``config.train`` as before.

        >>> link = L.Linear(3, 2).freeze()
        >>> link(np.ones((1, 3), np.float32)).requires_grad
        False
        """
        for param in self.params():
            param.requires_grad = False
        return self

    def unfreeze(self) -> Self:
        """Undoes ``freeze``, and returns the link. An optimizer goes on from the state it had for each parameter."""
        for param in self.params():
            param.requires_grad = True
        return self

    def _update_rules_(self) -> list[Any]:
        return [param.update_rule for param in self.params() if param.update_rule is not None]

    def enable_update(self) -> None:
        """Undoes ``disable_update``."""
        self._set_update_enabled_(True)

    def disable_update(self) -> None:
        """Has optimizers pass the parameters by, until a second ``setup``. Unlike ``freeze``, it keeps gradients."""
        self._set_update_enabled_(False)

    def _set_update_enabled_(self, enabled: bool) -> None:
        effects.thread.listener.refuse("it enables or disables updates")
        for param in self.params():
            if param.update_rule is not None:
                param.update_rule.enabled = enabled
            else:
                vars(param)["_starts_frozen_"] = not enabled

    @property
    def update_enabled(self) -> bool:
        """Whether an optimizer would change any parameter."""
        return any(p.requires_grad and p.update_rule is not None and p.update_rule.enabled for p in self.params())

    # Copying, moving and saving

    def copy(self, mode: str = "share") -> Self:
        """A link of the same structure.

        With ``mode="share"`` its parameters use the same arrays but have gradients of their own. With "copy" nothing is
        shared. "init" is like "copy", with the parameters drawn again from their initializers. In every mode, a
        parameter or a link that is tied to several places is tied in the copy too.
        """
        _check_copy_mode(mode)
        if mode != "share":
            result = copy.deepcopy(self)
            if mode == "init":
                result._reinitialize_()
            return result
        result = copy.copy(self)
        result.name = None
        result._params, result._persistent = set(self._params), set(self._persistent)
        if self._local_link_hooks is not None:
            result._local_link_hooks = dict(self._local_link_hooks)
        with _keeping_ties():
            for name in self._params:
                param = vars(result)[name] = twin_of(vars(self)[name])
                param.cleargrad()
            result._share_children_()
        return result

    def _reinitialize_(self) -> None:
        for param in (vars(self)[name] for name in sorted(self._params)):
            if param.is_initialized and callable(param.initializer):  # one made around an array has nothing to draw
                param.initialize(param.shape)
        for child in self._children_by_place_().values():
            child._reinitialize_()

    def _share_children_(self) -> None:
        """Replaces the children of a shallow copy with copies that share their arrays."""

    def repeat(self, n_repeat: int, mode: str = "init") -> "Sequential":
        """A Sequential of copies of this link, made as by ``copy(mode)``."""
        from chainer.sequential import Sequential

        if n_repeat > 0:
            _check_copy_mode(mode)
        return Sequential(*(self.copy(mode) for _ in range(n_repeat)))

    def copyparams(self, link: "Link", copy_persistent: bool = True) -> None:
        """Takes the values of a link with the same structure, on any device.

        Persistent values, such as running averages, are taken too unless ``copy_persistent`` is False.
        """
        mine, theirs = vars(self), vars(link)
        for name in sorted(self._params):
            mine[name].copydata(theirs[name])
        for name in self._prepare_hooks_(theirs.__contains__):
            mine[name].copydata(theirs[name])
        arrays = backend.get_array_types()
        for name in self._persistent if copy_persistent else ():
            if isinstance(mine[name], arrays) and isinstance(theirs[name], arrays):
                backend.copyto(mine[name], theirs[name])
            else:
                mine[name] = self._adopt_(copy.deepcopy(theirs[name]))
        their_children = link._children_by_place_()
        for place, child in self._children_by_place_().items():
            child.copyparams(their_children[place], copy_persistent)

    def astype(self, dtype: DTypeSpec) -> Self:
        """Casts the float parameters and persistent arrays of this link and all inside it, in place. Returns the link.

        Gradients and the state of update rules follow, tied weights stay tied, and a lazy parameter takes the dtype
        when it is initialized. ``dtype`` is bfloat16, float16, float32 or float64.

        >>> layer = L.Linear(3, 2).astype("bfloat16")
        >>> layer.W.array.nbytes
        12
        """
        target = get_dtype(dtype)
        if not (is_float(target) and target in DTYPES):
            raise TypeError(f"a link can be cast to bfloat16, float16, float32 or float64, not to {target}")
        links = list(self.links())
        cast_members(links, target)
        for link in links:
            link._follow_dtype_(target)
        return self

    def _follow_dtype_(self, dtype: numpy.dtype[Any]) -> None:
        """Tells a link that makes arrays later which dtype ``astype`` has asked for."""

    def _prepare_hooks_(self, is_offered: Callable[[str], bool]) -> list[str]:
        """Has hooks make the members that they would at the first call, if values for those are on offer.

        Returns the names of the new parameters.
        """
        if not self._local_link_hooks:
            return []
        before = set(self._params)
        for hook in self._local_link_hooks.values():
            hook._expect_values_(self, is_offered)
        return sorted(self._params - before)

    def _adopt_(self, value: Any) -> Any:
        return self.device.send(value) if isinstance(value, backend.get_array_types()) else value

    def device_resident_accept(self, visitor: DeviceResidentsVisitor) -> None:
        super().device_resident_accept(visitor)
        attributes = vars(self)
        for name in self._params:
            visitor.visit_variable(attributes[name])
        for name in self._persistent:
            if isinstance(attributes[name], backend.get_array_types()):
                attributes[name] = visitor.visit_array(attributes[name])
        for child in self._child_links_():
            child.device_resident_accept(visitor)

    @property
    def _device_id(self) -> int | None:
        warnings.warn("_device_id is deprecated: use device", DeprecationWarning, stacklevel=2)
        return self.device.device.id if isinstance(self.device, backend.GpuDevice) else None

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the parameters, the persistent values and the children. Loading sizes lazy parameters."""
        attributes = vars(self)
        for name in sorted(self._params):
            param = attributes[name]
            loaded = serializer(name, param.array)
            if loaded is not None and not param.is_initialized:
                param.initialize(loaded.shape)
                backend.copyto(param.array, loaded)
        if isinstance(serializer, Deserializer):
            for name in self._prepare_hooks_(lambda key: optional(serializer, key, None) is not None):
                serializer(name, attributes[name].array)
        for name in sorted(self._persistent):
            loaded = serializer(name, attributes[name])
            attributes[name] = self._adopt_(loaded) if attributes[name] is None else loaded
        for name, child in self._named_children_():
            child.serialize(serializer[name])

    # Printing

    @property
    def printable_specs(self) -> Iterator[tuple[str, Any]]:
        """The (name, value) pairs that ``str`` shows."""
        yield from ()

    def _printable_members_(self, show: Callable[[Any], str] = str) -> Iterable[tuple[str, str]]:
        return ((name, show(child)) for name, child in self._named_children_())

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return reprs.of_link(self)

    def __str__(self) -> str:
        members = "".join(f"\n({name}): {text}," for name, text in self._printable_members_())
        if members:
            return type(self).__name__ + "(" + members.replace("\n", "\n  ") + "\n)"
        specs = ", ".join(f"{name}={value}" for name, value in self.printable_specs)
        return f"{type(self).__name__}({specs})"


def _check_is_link(link: Any) -> None:
    if not isinstance(link, Link):
        raise TypeError(f"a child must be a Link, not {type(link)}")


def _replacements(links: dict[str, Link], make: Callable[[Any], Link]) -> dict[int, Link]:
    """``make(link)`` by the link's id. After a failure, links that were wrapped are named and trained as before."""
    made: dict[int, Link] = {}
    with contextlib.ExitStack() as undo:
        for path, link in links.items():
            if id(link) in made:
                continue
            undo.callback(setattr, link, "name", link.name)
            for param in link.params():
                undo.callback(setattr, param, "requires_grad", param.requires_grad)
            try:
                made[id(link)] = make(link)
                _check_is_link(made[id(link)])
            except Exception as error:
                error.add_note(f"It was to replace {path}. No link was replaced.")
                raise
        undo.pop_all()
    return made


class Chain(Link):
    """A link that holds other links by name. Assign them to attributes inside ``init_scope``.

    >>> class MLP(chainer.Chain):
    ...     def __init__(self):
    ...         super().__init__()
    ...         with self.init_scope():
    ...             self.hidden = L.Linear(3, 8)
    ...             self.out = L.Linear(8, 2)
    ...
    ...     def forward(self, x):
    ...         return self.out(F.relu(self.hidden(x)))
    >>> model = MLP()
    >>> model(np.ones((5, 3), np.float32)).shape
    (5, 2)
    >>> [path for path, _ in model.namedparams()]
    ['/hidden/W', '/hidden/b', '/out/W', '/out/b']
    """

    def __init__(self, **links: Link) -> None:
        super().__init__()
        self._children: set[str] = set()
        for name, link in links.items():
            self.add_link(name, link)

    def __getitem__(self, name: str) -> Any:
        """The attribute of this name."""
        return getattr(self, name)

    def add_link(self, name: str, link: Link) -> None:
        """Registers a child under a name that is not yet in use, or whose attribute is None."""
        if vars(self).get(name) is not None:
            self._check_unused_(name)
        _check_is_link(link)
        with self.init_scope():
            setattr(self, name, link)

    def _register_(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            if getattr(self, name, None) is not None:
                raise AttributeError(f"cannot register {name!r}: {type(self).__name__} already has that attribute")
            value.name = name
            self._children.add(name)
            self._params.discard(name)
            self._persistent.discard(name)
        super()._register_(name, value)

    def __delattr__(self, name: str) -> None:
        self._children.discard(name)
        super().__delattr__(name)

    def _child_links_(self) -> Iterable[Link]:
        return map(self.__dict__.__getitem__, sorted(self._children))

    def _named_children_(self) -> Iterable[tuple[str, Link]]:
        return [(name, vars(self)[name]) for name in sorted(self._children)]

    def _replace_child_(self, name: str, link: Link) -> None:
        link.name = name
        vars(self)[name] = link

    def _share_children_(self) -> None:
        self._children = set(self._children)
        for name, child in self._named_children_():
            vars(self)[name] = twin_of(child)
            vars(self)[name].name = name


class ChainList(Link, MutableSequence[Any]):
    """A link that is a list of other links. Each is named after its index.

    >>> layers = chainer.ChainList(L.Linear(3, 8), L.Linear(8, 2))
    >>> h = np.ones((5, 3), np.float32)
    >>> for layer in layers:
    ...     h = F.tanh(layer(h))
    >>> h.shape, layers[1].name
    ((5, 2), '1')
    """

    def __init__(self, *links: Link) -> None:
        super().__init__()
        self._children: list[Link] = []
        for link in links:
            self.add_link(link)

    def add_link(self, link: Link) -> None:
        """Appends a child."""
        self.append(link)

    def insert(self, index: int, link: Link) -> None:
        """Inserts a child before the index."""
        _check_is_link(link)
        start = slice(index, None).indices(len(self._children))[0]
        self._children.insert(index, link)
        self._renumber_(start)

    def __getitem__(self, index: Any) -> Any:
        return self._children[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (isinstance(index, slice) or hasattr(index, "__index__")):
            raise TypeError(f"ChainList indices must be integers or slices, not {type(index).__name__}")
        links = list(value) if isinstance(index, slice) else [value]
        for link in links:
            _check_is_link(link)
        self._children[index] = links if isinstance(index, slice) else value
        self._renumber_()

    def __delitem__(self, index: Any) -> None:
        del self._children[index]
        self._renumber_()

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)

    def _renumber_(self, start: int = 0) -> None:
        for index, child in enumerate(self._children[start:], start):
            child.name = str(index)
            vars(child).pop("_place_", None)

    def _register_(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            raise TypeError(f"a ChainList has no named children: use append instead of assigning {name!r}")
        super()._register_(name, value)

    def _child_links_(self) -> Iterable[Link]:
        return self._children

    def _named_children_(self) -> Iterable[tuple[str, Link]]:
        return [(str(index), child) for index, child in enumerate(self._children)]

    def _replace_child_(self, name: str, link: Link) -> None:
        self._children[int(name)] = link
        self._renumber_()

    def _share_children_(self) -> None:
        self._children = [twin_of(child) for child in self._children]
        self._renumber_()
