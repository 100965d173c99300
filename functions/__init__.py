"""Differentiable functions of Variables, grouped by topic.

Each takes Variables, or arrays of any device, and returns Variables. In the source, most are a body on core arrays.
"""

from chainer._compat import old_paths
from chainer.functions.activations import *
from chainer.functions.attention import *
from chainer.functions.batch_norms import *
from chainer.functions.classification import *
from chainer.functions.convolutions import *
from chainer.functions.dense import *
from chainer.functions.elementwise import *
from chainer.functions.indexing import *
from chainer.functions.joining import *
from chainer.functions.labelling import *
from chainer.functions.layer_norms import *
from chainer.functions.logarithms import *
from chainer.functions.matrices import *
from chainer.functions.metrics import *
from chainer.functions.norms import *
from chainer.functions.operators import *
from chainer.functions.ordering import *
from chainer.functions.pools import *
from chainer.functions.positions import *
from chainer.functions.products import *
from chainer.functions.recomputation import *
from chainer.functions.recurrent import *
from chainer.functions.reductions import *
from chainer.functions.regions import *
from chainer.functions.regression import *
from chainer.functions.representation import *
from chainer.functions.rescaling import *
from chainer.functions.sampling import *
from chainer.functions.segments import *
from chainer.functions.shapes import *
from chainer.functions.special import *
from chainer.functions.spectra import *
from chainer.functions.stochastic import *

old_paths.serve(globals())
