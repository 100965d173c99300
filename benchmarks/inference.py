"""Times compile_inference beside ONNX Runtime, which runs the same model as onnx_chainer exports it.

The two take turns in one process, and each figure is the median of all their calls. Ratios are ONNX Runtime's time over
ours. It has all its graph optimizations, the exact shapes and the faster of two opsets; its int8 is quantize_dynamic's.
"""

import argparse
import functools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
import workloads
from workloads import bert

import chainer  # isort: split  (before NumPy, whose threads it keeps from spinning)
import chainerx

Case = tuple[Any, tuple[numpy.ndarray, ...]]


def workload(name: str) -> Case:
    known = workloads.load()[name]
    return known.chainer(), known.batch(numpy.random.default_rng(0), known.batch_size)


def mobilenet() -> Case:
    model, (images, _) = workload("mobilenet")
    return model[0], (images,)


def texts(count: int, length: int) -> Case:
    """With the sizes of all-MiniLM-L6-v2. The last quarter of every other text is padding."""
    ids = numpy.random.default_rng(0).integers(bert.MINILM["vocab_size"], size=(count, length), dtype=numpy.int32)
    mask = numpy.ones(ids.shape, bool)
    mask[1::2, length * 3 // 4 :] = False
    return bert.encoder(bert.MINILM), (ids, mask)


CASES: dict[str, Callable[[], Case]] = {
    "resnet50": functools.partial(workload, "resnet50"),
    "mobilenet": mobilenet,
    "bert-1x16": functools.partial(texts, 1, 16),
    "bert-8x128": functools.partial(texts, 8, 128),
    "token": functools.partial(workload, "decoding"),
}
TRANSFORMERS = ["bert-1x16", "bert-8x128", "token"]


def exported(name: str, case: Case, precision: str, opset: int, folder: Path) -> Path:
    path = folder / f"{name}.{opset}.{precision}.onnx"
    if path.exists():
        return path
    if precision == "float32":
        import onnx_chainer

        onnx_chainer.export(*case, filename=str(path), opset_version=opset)
        return path
    from onnxruntime import quantization

    # The quantizer sees only weights that are constants, so those are folded first.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(exported(name, case, "float32", opset, folder), options, ["CPUExecutionProvider"])
    quantization.quantize_dynamic(path, path, op_types_to_quantize=["MatMul"])
    return path


def onnx_runtime(path: Path, inputs: tuple[numpy.ndarray, ...], threads: int) -> Callable[[], numpy.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {argument.name: x for argument, x in zip(session.get_inputs(), inputs)}
    return lambda: session.run(None, feed)[0]


def measure(calls: dict[Any, Callable[[], object]], rounds: int, seconds: float) -> dict[Any, float]:
    times: dict[Any, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.06)  # Lets the previous contender's threads stop spinning.
            call()
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                call()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values) for name, values in times.items()}


def compare(name: str, args: argparse.Namespace, folder: Path) -> dict[str, float]:
    """Prints a line for each precision, and returns the ratios."""
    chainer.seed(0)
    model, inputs = case = CASES[name]()
    calls: dict[tuple[str, int | None], Callable[[], numpy.ndarray]] = {}  # By precision, and opset if it is theirs.
    for precision in args.precisions:
        predict = chainer.compile_inference(model, *inputs, precision=precision)
        calls[precision, None] = functools.partial(predict, *inputs)
        if precision == "float32" or (precision == "int8" and name in TRANSFORMERS):
            for opset in args.opsets if name in TRANSFORMERS else args.opsets[:1]:
                path = exported(name, case, precision, opset, folder)
                calls[precision, opset] = onnx_runtime(path, inputs, args.threads)
    with chainer.using_config("train", False), chainer.no_backprop_mode():
        expected = model(*inputs).array
    errors = {key: numpy.linalg.norm(call() - expected) / numpy.linalg.norm(expected) for key, call in calls.items()}
    times = measure(calls, args.rounds, args.seconds)

    ratios = {}
    for precision in args.precisions:
        ours, *theirs = (key for key in calls if key[0] == precision)
        line = f"{name:12}{precision:10}{times[ours] * 1e3:10.2f}{errors[ours]:9.0e}"
        if theirs:
            best = min(theirs, key=times.__getitem__)
            ratios[precision] = times[best] / times[ours]
            line += f"{times[best] * 1e3:10.2f}{errors[best]:9.0e}{best[1]:7}{ratios[precision]:8.2f}x"
        print(line, flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--precisions", nargs="+", default=["float32", "int8"], choices=["float32", "bfloat16", "int8"])
    parser.add_argument("--opsets", nargs="+", type=int, default=[20, 23], help="23 has an operator for attention")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of one turn")
    parser.add_argument("--folder", type=Path, help="keeps the ONNX files there, and uses those that it finds")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case named {', '.join(unknown)}")

    chainerx.set_num_threads(args.threads)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    print(
        f"{args.threads} threads, ONNX Runtime {onnxruntime.__version__}; errors are relative to the model's own result"
    )
    print(f"{'':22}{'ours, ms':>10}{'error':>9}{'its, ms':>10}{'error':>9}{'opset':>7}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        results = [compare(name, args, folder) for name in args.cases or CASES]
    for precision in args.precisions:
        if ratios := [result[precision] for result in results if precision in result]:
            mean = statistics.geometric_mean(ratios)
            print(f"{precision}: {mean:.2f}x in the geometric mean, {min(ratios):.2f}x at least")


if __name__ == "__main__":
    main()
