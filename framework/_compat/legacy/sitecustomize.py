"""Python runs this as it starts, because chainer.legacy puts this folder on PYTHONPATH.

The program may start any other Python, so the syntax here suits them all.
"""

import importlib
import os
import sys

if __name__ == "sitecustomize":
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]

    if sys.hexversion >= 0x030B0000:
        package = sys.modules["_chainer_legacy"] = type(sys)("_chainer_legacy")
        package.__path__ = [folder]
        importlib.import_module("_chainer_legacy.importing").install()

    # The environment may have a sitecustomize of its own, which this one hid.
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
        sys.modules[__name__] = this
