"""One whole step of a workload in each framework: forward, backward and Adam, or forward alone for inference."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

import numpy
from workloads import Workload

Step = Callable[[], object]
Batch = tuple[numpy.ndarray, ...]


def rechain(
    workload: Workload, batch: Batch, device: str, core: bool, static: bool = False, narrow: bool = False
) -> Step:
    import chainer
    import chainerx

    target = chainer.get_device(device if core else "@numpy" if device.startswith("native") else device.split(":")[1])
    model = workload.chainer()
    if static:
        type(model).forward = chainer.static_graph(type(model).forward)
    model.to_device(target)
    inputs = target.send(batch)
    optimizer = chainer.optimizers.Adam().setup(model)

    precision = functools.partial(chainer.autocast, "bfloat16") if narrow else contextlib.nullcontext

    def train() -> None:
        model.cleargrads()
        with precision():
            loss = model(*inputs)
        loss.backward()
        optimizer.update()

    def predict() -> None:
        with chainer.using_config("train", False), chainer.no_backprop_mode(), precision():
            model(*inputs)

    step = train if workload.training else predict
    return step if device.startswith("native") else lambda: (step(), chainerx.get_device(device).synchronize())


def static_step(workload: Workload, batch: Batch, device: str, core: bool) -> Step:
    import chainer

    if not (workload.training and device.startswith("native")):
        return rechain(workload, batch, device, core, static=True)
    model = workload.chainer().to_device(device if core else "@numpy")
    step = chainer.static_update(chainer.optimizers.Adam().setup(model), model)
    return functools.partial(step, *model.device.send(batch))


def on_one_thread(workload: Workload, batch: Batch, device: str) -> Step:
    import chainerx

    chainerx.set_num_threads(1)
    return rechain(workload, batch, device, core=True)


def compiled_inference(workload: Workload, batch: Batch, device: str, precision: str = "float32") -> Step:
    import chainer

    return functools.partial(chainer.compile_inference(workload.chainer(), *batch, precision=precision), *batch)


def can_run(contender: str, workload: Workload, device: str) -> bool:
    if contender.startswith("compiled"):
        return not workload.training and device.startswith("native")
    if contender.startswith("torch.compile"):
        return not workload.second_order
    return contender != "jax.jit" or workload.jax is not None


def pytorch(workload: Workload, batch: Batch, device: str, compiled: bool = False, narrow: bool = False) -> Step:
    os.environ["OMP_PROC_BIND"] = "true"  # Otherwise its threads may spin on one core after a pause.
    import torch

    torch.set_flush_denormal(True)
    target = "cpu" if device.startswith("native") else device
    model = workload.torch().to(target).train(workload.training)
    inputs = [torch.from_numpy(x if x.dtype.kind == "f" else x.astype(numpy.int64)).to(target) for x in batch]
    if any(x.ndim == 4 for x in inputs):
        model = model.to(memory_format=torch.channels_last)
        inputs = [x.to(memory_format=torch.channels_last) if x.ndim == 4 else x for x in inputs]
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    # Freezing lets the compiler fold and pack the weights, which it may do only for inference.
    forward = torch.compile(model, options={"freezing": not workload.training}) if compiled else model
    precision = (
        functools.partial(torch.autocast, target.split(":")[0], torch.bfloat16) if narrow else contextlib.nullcontext
    )

    def train() -> None:
        optimizer.zero_grad()
        with precision():
            loss = forward(*inputs)
        loss.backward()
        optimizer.step()

    def predict() -> None:
        with torch.inference_mode(), precision():
            forward(*inputs)

    step = train if workload.training else predict
    return step if target == "cpu" else lambda: (step(), torch.cuda.synchronize(target))


def jax_jit(workload: Workload, batch: Batch, device: str) -> Step:
    import jax

    assert workload.jax is not None
    params, function = workload.jax()
    platform, _, index = ("cpu" if device.startswith("native") else device).partition(":")
    params, inputs = jax.device_put((params, batch), jax.devices(platform)[int(index or 0)])
    if not workload.training:
        predict = jax.jit(function)
        return lambda: predict(params, *inputs).block_until_ready()

    @functools.partial(jax.jit, donate_argnums=0)
    def adam(state: Any, *inputs: Any) -> Any:
        params, m, v, t = state
        grads = jax.grad(function)(params, *inputs)
        t += 1
        rate = 1e-3 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
        m = jax.tree.map(lambda m, g: m + 0.1 * (g - m), m, grads)
        v = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), v, grads)
        return jax.tree.map(lambda p, m, v: p - rate * m / (jax.numpy.sqrt(v) + 1e-8), params, m, v), m, v, t

    state = params, *(jax.tree.map(jax.numpy.zeros_like, params) for _ in range(2)), jax.numpy.float32(0)

    def train() -> None:
        nonlocal state
        state = adam(state, *inputs)
        state[-1].block_until_ready()

    return train


CONTENDERS: dict[str, Callable[[Workload, Batch, str], Step]] = {
    "torch": pytorch,
    "core": functools.partial(rechain, core=True),
    "numpy": functools.partial(rechain, core=False),
    "core-static": functools.partial(rechain, core=True, static=True),
    "numpy-static": functools.partial(rechain, core=False, static=True),
    "core-step": functools.partial(static_step, core=True),
    "numpy-step": functools.partial(static_step, core=False),
    "compiled": compiled_inference,
    "torch.compile": functools.partial(pytorch, compiled=True),
    "jax.jit": jax_jit,
    "torch-bf16": functools.partial(pytorch, narrow=True),
    "torch.compile-bf16": functools.partial(pytorch, compiled=True, narrow=True),
    "core-bf16": functools.partial(rechain, core=True, narrow=True),
    "compiled-bf16": functools.partial(compiled_inference, precision="bfloat16"),
    "core-1-thread": on_one_thread,
}
