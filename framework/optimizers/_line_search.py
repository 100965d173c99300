"""A search for a step that meets the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy

DECREASE, CURVATURE = 1e-4, 0.9
MOST_TRIALS = 25


class Point(NamedTuple):
    """Weights, with the loss and its gradient there."""

    x: numpy.ndarray
    loss: float
    gradient: numpy.ndarray


class _Trial(NamedTuple):
    step: float
    slope: float
    point: Point


def _interpolated(a: _Trial, b: _Trial, low: float, high: float) -> float:
    """The step between low and high that is nearest to the minimum of the cubic through two trials."""
    d1 = a.slope + b.slope - 3 * (a.point.loss - b.point.loss) / (a.step - b.step)
    square = d1 * d1 - a.slope * b.slope
    if square >= 0:
        d2 = math.copysign(math.sqrt(square), b.step - a.step)
        step = b.step - (b.step - a.step) * (b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2 or math.nan)
        if math.isfinite(step):
            return min(max(step, low), high)
    return (low + high) / 2


def strong_wolfe(
    evaluate: Callable[[numpy.ndarray], Point], start: Point, direction: numpy.ndarray, step: float
) -> Point:
    """A point along the direction where the loss has fallen enough and its slope has flattened.

    ``step`` is tried first. If there is no such point to be found, it gives the lowest that fell enough, or ``start``.
    """
    first = best = _Trial(0.0, float(start.gradient @ direction), start)
    if not first.slope < 0:
        return start
    other = None  # Once it is known, an acceptable step lies between this one and the best.
    for _ in range(MOST_TRIALS):
        x = start.x + step * direction
        if other is not None and any(numpy.array_equal(x, end.point.x) for end in (best, other)):
            break  # The weights have no more digits.
        point = evaluate(x)
        trial, previous = _Trial(step, float(point.gradient @ direction), point), best
        has_fallen = point.loss <= min(start.loss + DECREASE * step * first.slope, best.point.loss)
        if not (has_fallen and math.isfinite(point.loss + trial.slope)):
            other = trial
        elif abs(trial.slope) <= -CURVATURE * first.slope:
            return point
        else:
            if trial.slope * (1 if other is None else other.step - best.step) >= 0:
                other = best
            best = trial
        if other is None:
            step = _interpolated(previous, best, 2 * step, 10 * step)
        else:
            low, high = sorted((best.step, other.step))
            margin = (high - low) / 10
            step = _interpolated(best, other, low + margin, high - margin)
    return best.point
