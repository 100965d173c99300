"""Layers with parameters."""

from chainer.links.classifier import *
from chainer.links.dense import *
