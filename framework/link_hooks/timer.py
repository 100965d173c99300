"""Timing links."""

from chainer._support.timing import CallTimer
from chainer.link_hook import LinkHook, _ForwardPostprocessCallbackArgs, _ForwardPreprocessCallbackArgs


class TimerHook(CallTimer, LinkHook):
    """Measures the forward calls of links, by class name. See ``print_report``."""

    name = "TimerHook"
    _heading_ = "LinkName"

    def forward_preprocess(self, args: _ForwardPreprocessCallbackArgs) -> None:
        self._start_(args.link.device)

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        self._stop_(args.link.device, type(args.link).__name__)

    def _forward_failed_(self, args: _ForwardPreprocessCallbackArgs) -> None:
        self._running_.pop()
