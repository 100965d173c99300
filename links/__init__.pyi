# Written by tools/stubs.py.
from typing import Any
from chainer.links.attention import *
from chainer.links.batch_norms import *
from chainer.links.blocks import *
from chainer.links.classifier import *
from chainer.links.convolution import *
from chainer.links.convolution_variants import *
from chainer.links.dense import *
from chainer.links.elementwise import *
from chainer.links.ensemble import *
from chainer.links.gru_cells import *
from chainer.links.layer_norms import *
from chainer.links.lora import *
from chainer.links.losses import *
from chainer.links.lstm_cells import *
from chainer.links.n_step import *
from chainer.links.retired import *
from chainer.links.vision.googlenet import GoogLeNet as GoogLeNet
from chainer.links.vision.resnet import ResNet50Layers as ResNet50Layers
from chainer.links.vision.resnet import ResNet101Layers as ResNet101Layers
from chainer.links.vision.resnet import ResNet152Layers as ResNet152Layers
from chainer.links.vision.vgg import VGG16Layers as VGG16Layers
from chainer.links.vision.vgg import VGG19Layers as VGG19Layers
from . import (
    attention as attention, batch_norms as batch_norms, blocks as blocks, classifier as classifier,
    convolution as convolution, convolution_variants as convolution_variants, dense as dense,
    elementwise as elementwise, ensemble as ensemble, gru_cells as gru_cells, layer_norms as layer_norms, lora as lora,
    losses as losses, lstm_cells as lstm_cells, n_step as n_step, retired as retired, vision as vision
)
activation: Any
caffe: Any
connection: Any
loss: Any
model: Any
normalization: Any
rnn: Any
theano: Any
