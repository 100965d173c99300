"""Saving and loading in the NPZ, HDF5 and safetensors formats, and under PyTorch's names."""

from chainer.serializers._loading import DamagedFileError
from chainer.serializers.hdf5 import HDF5Deserializer, HDF5Serializer, load_hdf5, save_hdf5
from chainer.serializers.npz import DictionarySerializer, NpzDeserializer, load_npz, save_npz
from chainer.serializers.pretrained import LoadReport, load_pretrained, save_pretrained
from chainer.serializers.safetensors import load_safetensors, save_safetensors
