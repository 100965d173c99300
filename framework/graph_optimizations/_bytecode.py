"""Reads from a function's code the names that it may use."""

import dis
import itertools
import re
import types
from collections.abc import Iterator

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF", "LOAD_NAME")


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code, and all that is nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def _is_tally(line: list[dis.Instruction]) -> bool:
    """Whether the statement only adds or appends a constant to one place, as in ``calls += 1``."""
    ends = [i for i, step in enumerate(line[:-1]) if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT")]
    adds = any(line[i + 1].argrepr == "+=" for i in ends)
    appends = any(line[i - 1].argval == "append" and "CALL" in line[i + 1].opname for i in ends)
    # A second variable would be an index or an operand, and `type` is only there to find the class.
    variables = [step for step in line if step.opname.startswith(_VARIABLE_LOADS) and step.argval != "type"]
    is_alone = len(variables) == 1 and isinstance(variables[0].argval, str)
    return (adds or appends) and is_alone and not any("_IF" in step.opname for step in line)


def _is_literal_lookup(steps: list[dis.Instruction]) -> bool:
    """Whether a call that has begun goes on as ``(a.b, "name")`` or ``(a.b, "name", None)`` does."""
    names = "".join(f"{step.opname} " for step in steps)
    return bool(re.match(r"LOAD_\w+( LOAD_ATTR)* LOAD_CONST( LOAD_CONST| LOAD_SMALL_INT)? (PRE)?CALL ", names))


def words_in(code: types.CodeType) -> Iterator[tuple[str, bool, bool]]:
    """Each name in the code, whether it is a global, and whether it stands in a tally."""
    for part in codes_in(code):
        for _, steps in itertools.groupby(
            dis.get_instructions(part), lambda step: step.positions and step.positions[0]
        ):
            is_tally = _is_tally(line := list(steps))
            for i, step in enumerate(line):
                is_word = isinstance(step.argval, str) and (step.opcode in dis.hasname or step.opcode in dis.hasconst)
                if is_word and not (step.argval in ("getattr", "hasattr") and _is_literal_lookup(line[i + 1 :])):
                    yield step.argval, step.opname.endswith("_GLOBAL"), is_tally


def imports_in(code: types.CodeType, package: str) -> Iterator[str]:
    """The modules that the code's import statements may mean, whether they are absolute or relative."""
    bases = ["", *itertools.accumulate(f"{part}." for part in package.split(".") if part)]
    for step in itertools.chain.from_iterable(map(dis.get_instructions, codes_in(code))):
        if step.opname == "IMPORT_NAME":
            yield from (
                (base + name).rstrip(".") for base in bases for name in (step.argval, step.argval.split(".")[0])
            )
