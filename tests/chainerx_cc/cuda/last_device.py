"""A pytest plugin that has the operation table run on the last GPU, while the first is current."""

import os

import cupy

LAST = cupy.cuda.runtime.getDeviceCount() - 1
os.environ["TABLE_DEVICES"] = f"cuda:{LAST} @cupy:{LAST}"
