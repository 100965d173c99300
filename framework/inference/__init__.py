"""Compiling a trained model for fast predictions on the CPU."""

from chainer.inference.predictor import Predictor, compile_inference

__all__ = ["Predictor", "compile_inference"]
