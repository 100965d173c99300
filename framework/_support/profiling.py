"""The thread's running profile, for the code below ``chainer.profile`` that has spans of its own to report."""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from chainer.profiler import Profile


class _Thread(threading.local):
    profile: "Profile | None" = None


thread = _Thread()
