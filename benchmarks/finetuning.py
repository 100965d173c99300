"""Fine-tuning and decoding with published models, against PyTorch eager and transformers.

Each contender has a process of its own, so that its peak memory can be read, and they take turns. It needs
`pip install "transformers>=5.27" peft` and the `pretrained` extra, and downloads the models once.
"""

import argparse
import contextlib
import functools
import multiprocessing
import os
import pathlib
import resource
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection

import numpy

Step = Callable[[], float]  # It returns a number on which the contenders should agree.

EXAMPLES = pathlib.Path(__file__).parents[1] / "examples"
LANGUAGE_MODEL, IMAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct", "timm/resnet18.a1_in1k"
RANK, TARGETS, CLASSES, NEW_TOKENS = 8, ["q_proj", "v_proj"], 10, 32

_random = numpy.random.default_rng(0)
WINDOWS, PROMPT = _random.integers(1000, size=(1, 129)), _random.integers(1000, size=(1, 32))
LABELS = _random.integers(CLASSES, size=16)


def images() -> numpy.ndarray:
    return numpy.random.default_rng(0).standard_normal((len(LABELS), 3, 224, 224), numpy.float32)


def rechain_training(model, loss_of: Callable) -> Step:
    import chainer

    optimizer = chainer.optimizers.AdamW(1e-4, weight_decay=0.01).setup(model)

    def step() -> float:
        loss = loss_of()
        model.cleargrads()
        loss.backward()
        optimizer.update()
        return loss.item()

    return step


def torch_training(model, loss_of: Callable) -> Step:
    import torch

    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-4, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def rechain_lora(folder: pathlib.Path, dtype: str) -> Step:
    from smollm.model import add_adapters, load

    import chainer.functions as F

    model = load(folder, "native:0", dtype)
    add_adapters(model, RANK, 2 * RANK, TARGETS)
    x, t = model.device.send((WINDOWS[:, :-1], WINDOWS[:, 1:].ravel()))
    return rechain_training(model, lambda: F.softmax_cross_entropy(model(x).reshape(len(t), -1), t))


def torch_lora(folder: pathlib.Path, dtype: str) -> Step:
    import peft
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    model = peft.get_peft_model(model, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=TARGETS)).train()
    x, t = torch.from_numpy(WINDOWS[:, :-1]), torch.from_numpy(WINDOWS[:, 1:].ravel())
    cross_entropy = torch.nn.functional.cross_entropy
    return torch_training(model, lambda: cross_entropy(model(x, use_cache=False).logits.flatten(0, 1).float(), t))


def rechain_head(folder: pathlib.Path) -> Step:
    from resnet.model import load

    import chainer.functions as F
    import chainer.links as L

    model = load(folder)[0].freeze()
    model.fc = L.Linear(model.fc.W.shape[1], CLASSES, initialW=0)
    x, t = model.to_device("native:0").device.send((images(), LABELS))
    return rechain_training(model, lambda: F.softmax_cross_entropy(model(x), t))


def torch_head(folder: pathlib.Path, layout: str) -> Step:
    import torch
    from resnet.reference import load

    memory_format = getattr(torch, layout)
    model = load(folder).requires_grad_(False).to(memory_format=memory_format)
    model.fc = torch.nn.Linear(model.fc.in_features, CLASSES)
    for param in model.fc.parameters():
        torch.nn.init.zeros_(param)
    x, t = torch.from_numpy(images()).to(memory_format=memory_format), torch.from_numpy(LABELS)
    return torch_training(model, lambda: torch.nn.functional.cross_entropy(model(x), t))


def rechain_decoding(folder: pathlib.Path, dtype: str) -> Step:
    import copy

    from smollm.model import load

    import chainer

    model = load(folder, "native:0", dtype)
    prompt, primed = model.device.send(PROMPT), model.new_cache()
    model(prompt[:, :-1], primed, last_only=True)

    @chainer.no_backprop_mode()
    def step() -> float:
        cache, token = [copy.copy(each) for each in primed], prompt[:, -1:]
        for _ in range(NEW_TOKENS):
            token = model(token, cache).array.argmax(-1)
        return token.item()

    return step


def torch_decoding(folder: pathlib.Path, dtype: str) -> Step:
    import copy

    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    prompt = torch.from_numpy(PROMPT)
    with torch.inference_mode():
        primed = model(prompt[:, :-1], logits_to_keep=1).cache

    @torch.inference_mode()
    def step() -> float:  # A bare loop, which spares it the work of generate().
        cache, token = copy.deepcopy(primed), prompt[:, -1:]
        for _ in range(NEW_TOKENS):
            token = model(token, cache=cache).logits.argmax(-1)
        return token.item()

    return step


# Each task's model, the steps in one call, and its contenders with their options.
TASKS = {
    "lora": (LANGUAGE_MODEL, 1, [(rechain_lora, "float32"), (rechain_lora, "bfloat16"), (torch_lora, "float32")]),
    "head": (IMAGE_MODEL, 1, [(rechain_head,), (torch_head, "channels_last"), (torch_head, "contiguous_format")]),
    "decode": (
        LANGUAGE_MODEL,
        NEW_TOKENS,
        [(rechain_decoding, "bfloat16"), *((torch_decoding, dtype) for dtype in ("float32", "bfloat16", "float16"))],
    ),
}


def serve(make: Callable[..., Step], arguments: tuple, pipe: Connection) -> None:
    sys.path.insert(0, str(EXAMPLES))
    if make.__name__.startswith("torch"):
        os.environ["OMP_PROC_BIND"] = "true"  # Otherwise its threads may spin on one core after a pause.
        os.environ.setdefault("USE_HUB_KERNELS", "0")  # Or transformers would download compiled code and run it.
        import torch

        torch.set_flush_denormal(True)
    step = make(*arguments)
    pipe.send(step())
    while pipe.recv():
        start = time.perf_counter()
        step()
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        pipe.send((seconds, peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6))


@contextlib.contextmanager
def started(make: Callable[..., Step], *arguments: object) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(make, arguments, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


@functools.cache
def folder_of(name: str) -> pathlib.Path:
    import huggingface_hub

    return pathlib.Path(huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "model.safetensors"]))


def run(task: str, rounds: int) -> None:
    model, count, contenders = TASKS[task]
    with contextlib.ExitStack() as stack:
        pipes = {
            " ".join([make.__name__.partition("_")[0], *options]): stack.enter_context(
                started(make, folder_of(model), *options)
            )
            for make, *options in contenders
        }
        results = {name: pipe.recv() for name, pipe in pipes.items()}
        times, peaks = {name: [] for name in pipes}, {}
        for _ in range(rounds):
            for name, pipe in pipes.items():
                time.sleep(0.05)  # The last contender's threads stop spinning.
                pipe.send(True)
                seconds, peaks[name] = pipe.recv()
                times[name].append(seconds / count)
    best = {name: min(each) for name, each in times.items()}  # Other work on the machine can only add time.
    peer = min(seconds for name, seconds in best.items() if name.startswith("torch"))
    print(f"{task:<24} {'ms':>8} {'speed':>6} {'peak MB':>8} {'first result':>13}")
    for name, seconds in best.items():
        print(
            f"{name:<24} {1e3 * seconds:8.1f} {peer / seconds:6.2f} {peaks[name]:8.0f} {results[name]:13.5g}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender takes")
    args = parser.parse_args()
    for task in args.tasks:
        run(task, args.rounds)


if __name__ == "__main__":
    main()
