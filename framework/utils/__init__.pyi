# Written by tools/stubs.py.
from typing import Any
import collections.abc as collections_abc
from chainer.utils._misc import _repr_with_named_data as _repr_with_named_data, tempdir as tempdir
from chainer.utils.array import (
    force_array as force_array, force_type as force_type, size_of_shape as size_of_shape, sum_to as sum_to
)
from chainer.utils.conv import get_conv_outsize as get_conv_outsize, get_deconv_outsize as get_deconv_outsize
from chainer.utils.experimental import experimental as experimental
from chainer.utils.meta import enable_final as enable_final, final as final
from chainer.utils.nondeterministic import nondeterministic as nondeterministic
from chainer.utils.sparse import CooMatrix as CooMatrix, get_order as get_order, to_coo as to_coo
from chainer.utils.walker_alias import WalkerAlias as WalkerAlias
from . import (
    argument as argument, array as array, cache as cache, conv as conv, conv_nd as conv_nd, imgproc as imgproc,
    meta as meta, sparse as sparse, type_check as type_check, walker_alias as walker_alias
)
conv_nd_kernel: Any
error: Any
precision: Any
