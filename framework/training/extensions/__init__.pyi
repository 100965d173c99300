# Written by tools/stubs.py.
from typing import Any
from chainer.training.extensions._snapshot import snapshot as snapshot, snapshot_object as snapshot_object
from chainer.training.extensions.evaluator import Evaluator as Evaluator
from chainer.training.extensions.graphs import (
    DumpGraph as DumpGraph, dump_graph as dump_graph, unchain_variables as unchain_variables
)
from chainer.training.extensions.log_report import LogReport as LogReport
from chainer.training.extensions.moving_average import ExponentialMovingAverage as ExponentialMovingAverage
from chainer.training.extensions.observations import (
    FailOnNonNumber as FailOnNonNumber, MicroAverage as MicroAverage, ParameterStatistics as ParameterStatistics,
    observe_lr as observe_lr, observe_value as observe_value
)
from chainer.training.extensions.plot_report import PlotReport as PlotReport
from chainer.training.extensions.print_report import PrintReport as PrintReport
from chainer.training.extensions.progress_bar import ProgressBar as ProgressBar
from chainer.training.extensions.schedules import (
    ExponentialShift as ExponentialShift, InverseShift as InverseShift, LinearShift as LinearShift,
    MultistepShift as MultistepShift, PolynomialShift as PolynomialShift, StepShift as StepShift,
    WarmupCosineShift as WarmupCosineShift, WarmupShift as WarmupShift
)
from chainer.training.extensions.tensorboard_report import TensorBoardReport as TensorBoardReport
from chainer.training.extensions.variable_statistics_plot import VariableStatisticsPlot as VariableStatisticsPlot
from . import (
    evaluator as evaluator, graphs as graphs, log_report as log_report, moving_average as moving_average,
    observations as observations, plot_report as plot_report, print_report as print_report,
    progress_bar as progress_bar, schedules as schedules, snapshot_writers as snapshot_writers,
    tensorboard_report as tensorboard_report, util as util, variable_statistics_plot as variable_statistics_plot
)
computational_graph: Any
exponential_shift: Any
fail_on_nonnumber: Any
inverse_shift: Any
linear_shift: Any
micro_average: Any
multistep_shift: Any
parameter_statistics: Any
polynomial_shift: Any
step_shift: Any
value_observation: Any
variable_unchain: Any
warmup_shift: Any
