"""Rewrites a traced program for inference."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from chainer.inference._layers import Stage, as_stage, can_run_together, packed_step
from chainer.inference._layout import keeping_layout
from chainer.inference._weights import Weights
from chainerx._nesting import leaves
from chainerx._program import Operation, Program, TraceError, Value


def rewrite(program: Program, weights: Weights, precision: str) -> Program:
    """Folds constants, packs and fuses layers, and keeps channels last. The program that is given is used up."""
    operations = [dataclasses.replace(o, parts=[], inner=set(), is_composite=False) for o in program.operations]
    written = _with_aliases(operations, _written(operations))
    operations = [operation for operation in operations if not _fold(operation, written)]
    # What is written to or read by its strides must keep its layout, and be used at the same point of the program.
    strided = [value for operation in operations if operation.name == "as_strided" for value in operation.inputs]
    pinned = written | _with_aliases(operations, strided)

    returned = [value for value in leaves([program.outputs]) if isinstance(value, Value)]
    traced = {value for operation in operations for value in operation.inputs}.union(returned)
    steps = list(_steps(operations, returned, pinned, weights, precision))
    rewritten = Program(program.inputs, program.outputs, steps)
    for value in traced.intersection(rewritten.constants):
        assert value.constant is not None
        value.constant = weights.constant(value.constant)
    return rewritten


def _written(operations: list[Operation]) -> Iterator[Value]:
    for operation in operations:
        if "dst" in operation.arguments:
            yield operation.inputs[0]
        elif any(operation.arguments.get(name) is not None for name in ("running_mean", "running_var")):
            raise TraceError(
                "compile_inference: batch_normalization updates its running statistics, even in test mode; "
                "use fixed_batch_normalization when chainer.config.train is False"
            )


def _with_aliases(operations: list[Operation], values: Iterable[Value]) -> set[Value]:
    """The values, and all that may share memory with them."""
    neighbours = collections.defaultdict(list)
    for operation in operations:
        if "view" in operation.op.tags or operation.name in ("to_device", "sum_to"):
            for result in filter(None, operation.results):
                neighbours[operation.inputs[0]].append(result)
                neighbours[result].append(operation.inputs[0])
    found, pending = set(), list(values)
    while pending:
        found.add(value := pending.pop())
        pending += neighbours.pop(value, [])
    return found


def _fold(operation: Operation, written: set[Value]) -> bool:
    """Makes the results constants, if they are the same in every call."""
    if operation.has_effects or not written.isdisjoint(operation.results):
        return False
    if any(value.constant is None for value in operation.inputs):
        return False
    for value, array in zip(operation.results, operation.run({})):
        if value is not None:
            value.constant = array
    return True


def _steps(
    operations: list[Operation], returned: list[Value], pinned: set[Value], weights: Weights, precision: str
) -> Iterator[Operation]:
    users: dict[Value | None, list[Operation | None]] = collections.defaultdict(list)
    for operation in operations:
        for value in operation.inputs:
            users[value].append(operation)
    for value in returned:
        users[value].append(None)
    # A fused layer runs in place of its last operation, by when its residual has been made.
    fused: dict[Operation, Operation | None] = {}

    def is_free(operation: Operation) -> bool:
        return operation not in fused and pinned.isdisjoint([*operation.inputs, *operation.results])

    def only_user(value: Value) -> Operation | None:
        user = users[value][0] if len(users[value]) == 1 else None
        return user if user is not None and is_free(user) else None

    def stages_from(operation: Operation | None) -> list[Stage]:
        stages: list[Stage] = []
        while len(stages) < 3 and operation and (stage := as_stage(operation, precision, only_user)):
            stages.append(stage)
            operation = only_user(stage.epilogue.result) if stage.layer.window else None
        return stages if can_run_together(stages) else stages[:1]

    for operation in operations:
        if is_free(operation) and (stages := stages_from(operation)):
            taken = [part for stage in stages for part in stage.epilogue.operations]
            fused |= dict.fromkeys(taken) | {taken[-1]: packed_step(stages, weights, precision)}
        if operation not in fused:
            yield keeping_layout(operation, lambda value: bool(users[value])) if is_free(operation) else operation
        elif (step := fused[operation]) is not None:
            yield step
