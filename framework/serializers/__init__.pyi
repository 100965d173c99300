# Written by tools/stubs.py.
from typing import Any
from chainer.serializers._loading import DamagedFileError as DamagedFileError
from chainer.serializers.hdf5 import (
    HDF5Deserializer as HDF5Deserializer, HDF5Serializer as HDF5Serializer, load_hdf5 as load_hdf5,
    save_hdf5 as save_hdf5
)
from chainer.serializers.npz import (
    DictionarySerializer as DictionarySerializer, NpzDeserializer as NpzDeserializer, load_npz as load_npz,
    save_npz as save_npz
)
from chainer.serializers.pretrained import (
    LoadReport as LoadReport, load_pretrained as load_pretrained, save_pretrained as save_pretrained
)
from chainer.serializers.safetensors import load_safetensors as load_safetensors, save_safetensors as save_safetensors
from . import hdf5 as hdf5, npz as npz, pretrained as pretrained, safetensors as safetensors
