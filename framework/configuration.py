"""Settings: process-wide defaults, and overrides that belong to one thread."""

import contextlib
import os
import sys
import threading
import warnings
from typing import IO, Any

import numpy


class _Mixed16:
    """The ``dtype`` setting that means float16 for most arrays and float32 where precision matters."""

    dtype = numpy.dtype(numpy.float16)

    def __repr__(self) -> str:
        return "dtype('mixed16')"

    def __reduce__(self) -> str:
        return "mixed16"


mixed16 = _Mixed16()


def _switch(variable: str, default: str = "0") -> bool:
    return bool(int(os.environ.get(variable, default)))


def _default_dtype() -> Any:
    name = os.environ.get("CHAINER_DTYPE", "float32")
    if name not in ("bfloat16", "float16", "float32", "float64", "mixed16"):
        raise TypeError(f"CHAINER_DTYPE is {name!r}, but must be bfloat16, float16, float32, float64 or mixed16")
    return mixed16 if name == "mixed16" else numpy.dtype(name)


def _show(owner: object, names: set[str], file: IO[str] | None) -> None:
    width = max(map(len, names), default=0)
    for name in sorted(names):
        print(f"{name:{width}} {getattr(owner, name)}", file=file or sys.stdout)


class GlobalConfig:
    """The settings that every thread starts from. Any attribute may be added."""

    autocast: Any = None
    autotune: Any = None
    check_static_graph: Any = None
    compute_mode: Any = None
    cudnn_deterministic: Any = None
    cudnn_fast_batch_normalization: Any = None
    debug: Any = None
    dtype: Any = None
    enable_backprop: Any = None
    in_recomputing: Any = None
    keep_graph_on_report: Any = None
    lazy_grad_sum: Any = None
    schedule_func: Any = None
    train: Any = None
    type_check: Any = None
    use_cudnn: Any = None
    use_cudnn_tensor_core: Any = None
    use_ideep: Any = None
    use_static_graph: Any = None
    warn_nondeterministic: Any = None

    def show(self, file: IO[str] | None = None) -> None:
        """Prints each setting on a line, to ``file`` or standard output."""
        _show(self, set(vars(self)), file)


class LocalConfig(threading.local):
    """The calling thread's settings. One that it has not set is read from ``global_config``."""

    __slots__ = ("_global",)

    def __init__(self, global_config: GlobalConfig) -> None:
        self._global = global_config

    def __getattr__(self, name: str) -> Any:
        return getattr(self._global, name)

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *dir(self._global)})

    def show(self, file: IO[str] | None = None) -> None:
        """Prints each setting on a line, as this thread sees it, to ``file`` or standard output."""
        _show(self, {*vars(self), *vars(self._global)}, file)


class _Default:
    """Reads a built-in setting that a thread has not set, sparing the AttributeError that precedes ``__getattr__``."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, local: LocalConfig | None, owner: type | None = None) -> Any:
        return self if local is None else getattr(local._global, self._name)


for _name in GlobalConfig.__annotations__:
    setattr(LocalConfig, _name, _Default(_name))

global_config = GlobalConfig()
vars(global_config).update(
    autocast=None,
    autotune=False,
    check_static_graph=False,
    compute_mode=None,
    cudnn_deterministic=False,
    cudnn_fast_batch_normalization=_switch("CHAINER_CUDNN_FAST_BATCH_NORMALIZATION"),
    debug=_switch("CHAINER_DEBUG"),
    dtype=_default_dtype(),
    enable_backprop=True,
    in_recomputing=False,
    keep_graph_on_report=_switch("CHAINER_KEEP_GRAPH_ON_REPORT"),
    lazy_grad_sum=_switch("CHAINER_LAZY_GRAD_SUM"),
    schedule_func=None,
    train=True,
    type_check=_switch("CHAINER_TYPE_CHECK", "1"),
    use_cudnn=os.environ.get("CHAINER_USE_CUDNN", "auto"),
    use_cudnn_tensor_core="auto",
    use_ideep=os.environ.get("CHAINER_USE_IDEEP", "never"),
    use_static_graph=True,
    warn_nondeterministic=False,
)
config: Any = LocalConfig(global_config)

_UNSET = object()


class _Override(contextlib.ContextDecorator):
    def __init__(self, name: str, value: Any, config: Any) -> None:
        self._name, self._value, self._config = name, value, config
        self._previous: list[Any] = []

    def _recreate_cm(self) -> "_Override":
        # A decorated function may run in several threads at once.
        return _Override(self._name, self._value, self._config)

    def __enter__(self) -> None:
        self._previous.append(vars(self._config).get(self._name, _UNSET))
        setattr(self._config, self._name, self._value)

    def __exit__(self, *_: object) -> None:
        previous = self._previous.pop()
        if previous is _UNSET:
            delattr(self._config, self._name)
        else:
            setattr(self._config, self._name, previous)


def using_config(name: str, value: Any, config: Any = config) -> _Override:
    """Changes a setting for this thread inside a ``with`` block or a decorated function.

    ``config`` is the object that holds the setting, by default ``chainer.config``.

    >>> with chainer.using_config("train", False):
    ...     chainer.config.train
    False
    >>> chainer.config.train
    True
    """
    return _Override(name, value, config)


def autocast(dtype: Any = "bfloat16", enabled: bool = True) -> _Override:
    """Lets products and convolutions round their float32 operands to bfloat16, in a block or a decorated function.

    Sums, results, parameters and everything else stay float32. A gradient is as precise as its forward pass was,
    wherever ``backward`` is called. Blocks nest and belong to one thread; ``enabled=False``, or a ``dtype`` of None or
    float32, turns it off again. The setting is ``config.autocast``. On a processor without bfloat16 instructions
    nothing would be gained, so nothing is rounded: ``chainerx.get_bfloat16_mode()`` is then ``"off"``.

    >>> with chainer.autocast("bfloat16"):
    ...     y = F.linear(np.ones((64, 64), "float32"), np.ones((64, 64), "float32"))
    >>> y.dtype
    dtype('float32')
    """
    name = None if dtype is None else numpy.dtype(dtype).name
    if name not in ("bfloat16", "float32", None):
        raise ValueError(f"autocast narrows to bfloat16 only, not to {name}")
    return _Override("autocast", name if enabled and name == "bfloat16" else None, config)


def is_debug() -> bool:
    """Whether functions check their values for NaN and record where they were called."""
    return bool(config.debug)


def set_debug(debug: bool) -> None:
    """Turns debug mode on or off in this thread."""
    config.debug = debug


class DebugMode(_Override):
    """The old spelling of ``using_config("debug", debug)``."""

    def __init__(self, debug: bool) -> None:
        warnings.warn('DebugMode is deprecated: use using_config("debug", ...)', DeprecationWarning, stacklevel=2)
        super().__init__("debug", debug, config)


def get_dtype(dtype: Any = None, map_mixed16: Any = None) -> numpy.dtype[Any]:
    """Resolves None to ``config.dtype``, and ``mixed16`` to ``map_mixed16`` or float16."""
    if dtype is None:
        dtype = config.dtype
    if dtype is mixed16:
        dtype = numpy.float16 if map_mixed16 is None else map_mixed16
    return numpy.dtype(dtype)


def get_compute_mode() -> Any:
    """The ``compute_mode`` setting, which changes nothing."""
    return config.compute_mode


def _check_level(level: str) -> None:
    if level not in ("==always", ">=auto"):
        raise ValueError(f"the level must be '==always' or '>=auto', not {level!r}")


def should_use_cudnn(level: str, lowest_version: int = 0) -> bool:
    """Always False, whatever ``level`` and ``lowest_version`` are: cuDNN is not used."""
    _check_level(level)
    return False


def should_use_cudnn_tensor_core(dtype: Any) -> bool:
    """What the ``use_cudnn_tensor_core`` setting asks for. It changes nothing."""
    mode = config.use_cudnn_tensor_core
    if mode not in ("always", "auto", "never"):
        raise ValueError(f"use_cudnn_tensor_core must be 'always', 'auto' or 'never', not {mode!r}")
    return bool(mode == "always" or (mode == "auto" and dtype == numpy.float16))
