# Written by tools/stubs.py.
from typing import Any
from chainer.link_hooks.spectral_normalization import SpectralNormalization as SpectralNormalization
from chainer.link_hooks.timer import TimerHook as TimerHook
from chainer.link_hooks.weight_standardization import WeightStandardization as WeightStandardization
from . import (
    spectral_normalization as spectral_normalization, timer as timer, weight_standardization as weight_standardization
)
