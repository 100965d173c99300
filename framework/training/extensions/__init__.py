"""Extensions for evaluation, logs, plots, schedules and snapshots."""

from chainer._compat import old_paths
from chainer.training.extensions import snapshot_writers, util
from chainer.training.extensions._snapshot import snapshot, snapshot_object
from chainer.training.extensions.evaluator import Evaluator
from chainer.training.extensions.graphs import DumpGraph, dump_graph, unchain_variables
from chainer.training.extensions.log_report import LogReport
from chainer.training.extensions.moving_average import ExponentialMovingAverage
from chainer.training.extensions.observations import (
    FailOnNonNumber,
    MicroAverage,
    ParameterStatistics,
    observe_lr,
    observe_value,
)
from chainer.training.extensions.plot_report import PlotReport
from chainer.training.extensions.print_report import PrintReport
from chainer.training.extensions.progress_bar import ProgressBar
from chainer.training.extensions.schedules import (
    ExponentialShift,
    InverseShift,
    LinearShift,
    MultistepShift,
    PolynomialShift,
    StepShift,
    WarmupCosineShift,
    WarmupShift,
)
from chainer.training.extensions.tensorboard_report import TensorBoardReport
from chainer.training.extensions.variable_statistics_plot import VariableStatisticsPlot

old_paths.serve(globals())
