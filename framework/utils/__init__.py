"""Small helpers for those who write functions and links."""

import collections.abc as collections_abc
import importlib
from typing import TYPE_CHECKING, Any

from chainer._compat import old_paths
from chainer.utils import argument, array, cache, conv, conv_nd, meta, type_check
from chainer.utils._misc import _repr_with_named_data, tempdir
from chainer.utils.array import force_array, force_type, size_of_shape, sum_to
from chainer.utils.conv import get_conv_outsize, get_deconv_outsize
from chainer.utils.experimental import experimental
from chainer.utils.meta import enable_final, final
from chainer.utils.nondeterministic import nondeterministic

if TYPE_CHECKING:
    from chainer.utils.sparse import CooMatrix, get_order, to_coo
    from chainer.utils.walker_alias import WalkerAlias

# These need Variable or DeviceResident, whose modules import this package.
_LAZY = {"CooMatrix": "sparse", "get_order": "sparse", "to_coo": "sparse", "WalkerAlias": "walker_alias"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    if name in ("imgproc", "sparse", "walker_alias"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


old_paths.serve(globals())
