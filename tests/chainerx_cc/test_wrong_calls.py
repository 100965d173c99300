"""Wrong arguments give a short TypeError that names the routine, what it takes and what it was given."""

import inspect
import itertools
import pickle

import numpy as np
import pytest

import chainerx as cx


class Odd:
    pass


def routines():
    array, context = cx.ones((2, 2), "float32"), cx.Context()
    device = context.get_device("native:0")
    for owner in cx, cx.linalg, cx.random, array, context, device, device.backend:
        for name, routine in vars(owner if inspect.ismodule(owner) else type(owner)).items():
            module = getattr(routine, "__module__", None) or "chainerx"
            home = owner.__name__ if inspect.ismodule(owner) else "chainerx"
            if name[0] != "_" and callable(routine) and inspect.isroutine(routine) and module.startswith(home):
                yield getattr(owner, name)


def test_every_public_routine_and_method():
    found, a, faults = list(routines()), cx.ones((2, 2), "float32"), []
    assert len(found) > 230
    for routine in found:
        with pytest.raises(TypeError, match=routine.__name__):
            routine(nonsense=1)
        for arrays, odd in itertools.product(range(3), range(1, 8)):
            try:
                routine(*[a] * arrays, *[Odd()] * odd)
            except Exception as error:
                text = str(error)
                calls_back = routine.__name__ in cx._wrong_calls._CALLS_BACK
                is_nameless = isinstance(error, TypeError) and routine.__name__ not in text and not calls_back
                if (
                    is_nameless
                    or len(text) > 500
                    or any(word in text for word in ("incompatible", "arg0", "C++", "\n1."))
                ):
                    faults.append(f"{routine.__name__}: {text}")
    assert not faults, "\n".join(dict.fromkeys(faults))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (
            lambda a: cx.exp(np.ones(1000)),
            "chainerx.exp takes (x: ndarray), but was given (numpy.ndarray); chainerx.asarray converts a NumPy array",
        ),
        (
            lambda a: a.swapaxes(0, axis2=1.0),
            "chainerx.ndarray.swapaxes takes (axis1: int, axis2: int), but was given (int, axis2=float)",
        ),
        (
            lambda a: cx.stack([a, 1]),
            "chainerx.stack takes (arrays: Sequence[ndarray], axis: int = 0), "
            "but was given (list of chainerx.ndarray and int)",
        ),
        (
            lambda a: cx.elu(a, "1"),
            "chainerx.elu takes (x: ndarray, alpha: float = 1.0), but was given (chainerx.ndarray, str)",
        ),
        (lambda a: cx.Context(1), "chainerx.Context takes (), but was given (int)"),
        (lambda a: cx.ndarray.sum(1), "chainerx.ndarray.sum needs a chainerx.ndarray, but was given int"),
    ],
)
def test_the_words(call, text):
    with pytest.raises(TypeError) as caught:
        call(cx.ones((2, 2), "float32"))
    assert str(caught.value) == text


def test_an_error_of_the_users_own_is_left_alone():
    error = TypeError("mine")

    def fail(*args):
        raise error

    for call in lambda: cx.trace(fail, cx.ones(1, "float32")), lambda: cx._core.call(fail, []):
        with pytest.raises(TypeError) as caught:
            call()
        assert caught.value is error


def test_routines_can_be_pickled():
    for routine in cx.array, cx.take, cx.linalg.inv:
        assert pickle.loads(pickle.dumps(routine)) is routine
