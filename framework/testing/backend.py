"""Running a test on several kinds of array."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

from chainer import backend
from chainer.configuration import using_config
from chainer.testing import _bundle, attr

_SETTINGS = ("use_cudnn", "cudnn_deterministic", "autotune", "cudnn_fast_batch_normalization", "use_ideep")


class BackendConfig:
    """Where a test runs, as a dict of the attributes below. ``with config:`` applies its device and settings."""

    use_chainerx: bool = False
    chainerx_device: Any = None
    use_cuda: bool = False
    cuda_device: Any = None
    use_cudnn: str = "never"
    cudnn_deterministic: bool = False
    autotune: bool = False
    cudnn_fast_batch_normalization: bool = False
    use_ideep: str = "never"

    _names = ("use_chainerx", "chainerx_device", "use_cuda", "cuda_device", *_SETTINGS)

    def __init__(self, params: dict[str, Any]) -> None:
        if not isinstance(params, dict):
            raise TypeError(f"params must be a dict, not {type(params)}")
        if unknown := params.keys() - set(self._names):
            raise ValueError(f"unknown parameters {sorted(unknown)}; the known ones are {self._names}")
        vars(self).update(params)
        if self.use_chainerx and not isinstance(self.chainerx_device, str):
            raise AssertionError("use_chainerx needs chainerx_device, a name such as 'native:0'")
        if self.use_cuda and self.cuda_device is None:
            self.cuda_device = 0
        self._entered: list[contextlib.ExitStack] = []

    @functools.cached_property
    def device(self) -> backend.Device:
        """The device on which the test's arrays belong."""
        if self.use_cuda:
            return backend.GpuDevice.from_device_id(self.cuda_device)
        if self.use_chainerx:
            return backend.get_device(self.chainerx_device)
        return backend.get_device("@numpy" if self.use_ideep == "never" else "@intel64")

    @property
    def xp(self) -> Any:
        """The device's array module."""
        return self.device.xp

    def get_array(self, np_array: Any) -> Any:
        """Sends an array, or a list or tuple of them, to the device."""
        return self.device.send(np_array)

    def get_func_str(self) -> str:
        """The part of a generated class's name that tells the configurations apart."""
        values = (getattr(self, name) for name in self._names)
        words = (str(value).lower() if isinstance(value, bool) else value for value in values)
        return "__".join(f"{name}_{word}" for name, word in zip(self._names, words))

    def get_pytest_marks(self) -> list[Callable[[Any], Any]]:
        """Decorators that mark a test with what this configuration needs, and skip it if that is absent."""
        if self.use_chainerx:
            name, _, index = self.chainerx_device.partition(":")
            return [attr.chainerx, *([attr.multi_gpu(int(index or 0) + 1)] if name == "cuda" else [])]
        if self.use_cuda:
            cudnn = [] if self.use_cudnn == "never" else [attr.marking("cudnn")]
            return [attr.multi_gpu(self.cuda_device + 1), *cudnn]
        return [] if self.use_ideep == "never" else [attr.ideep]

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            for name in _SETTINGS:
                stack.enter_context(using_config(name, getattr(self, name)))
            stack.enter_context(backend.using_device(self.device))
            self._entered.append(stack.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        self._entered.pop().close()

    def __repr__(self) -> str:
        return f"<BackendConfig {' '.join(f'{name}={getattr(self, name)!r}' for name in self._names)}>"


def _injecting(method: Callable[..., Any], config: BackendConfig) -> Callable[..., Any]:
    @functools.wraps(method)
    def injected(self: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return method(self, config, *args, **kwargs)

    # pytest would take the parameter for a fixture.
    signature = inspect.signature(method)
    parameters = list(signature.parameters.values())
    injected.__signature__ = signature.replace(parameters=parameters[:1] + parameters[2:])  # type: ignore[attr-defined]
    for mark in config.get_pytest_marks():
        mark(injected)
    return injected


def inject_backend_tests(method_names: list[str] | None, params: list[dict[str, Any]]) -> Callable[[Any], Any]:
    """Replaces a test class by one subclass for each dict, whose tests get its BackendConfig as an argument.

    That goes for the named methods, or for all if ``method_names`` is None. The other tests run once.
    """
    if not (method_names is None or isinstance(method_names, list)):
        raise TypeError(f"method_names must be a list or None, not {type(method_names)}")
    if not (isinstance(params, list) and all(isinstance(param, dict) for param in params)):
        raise TypeError("params must be a list of dicts")

    def variants(base: type) -> Iterator[tuple[str, dict[str, Any]]]:
        tests = _bundle.find_tests(base)
        chosen = [name for name in tests if method_names is None or name in method_names]
        if method_names is not None:
            yield base.__name__, dict.fromkeys(chosen)
        for config in map(BackendConfig, params):
            members = dict.fromkeys(tests) | {name: _injecting(tests[name], config) for name in chosen}
            yield f"{base.__name__}_{config.get_func_str()}", members

    return _bundle.expand(variants)
