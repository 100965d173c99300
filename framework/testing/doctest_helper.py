"""Conditions for the ``:skipif:`` option of Sphinx's doctests."""

from chainer.testing import attr, helper


def skipif(condition: bool) -> bool:
    """True if the example is to be skipped."""
    return condition


def skipif_requires_satisfied(*requirements: str) -> bool:
    """True if every requirement is met."""
    return helper.is_installed(*requirements)


def skipif_not_enough_cuda_devices(device_count: int) -> bool:
    """True if there are fewer GPUs than this."""
    return attr.gpu_count() < device_count
