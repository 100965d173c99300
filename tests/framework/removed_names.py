"""Uses removed names as old programs did. test_legacy.py runs it under chainer.legacy."""

import array
import base64
import collections
import configparser
import fractions
import imp
import inspect
import io
import os
import pathlib
import pickle
import sys
import threading
import time
import unittest
from distutils.version import LooseVersion
from xml.etree import ElementTree

import numpy as np
import pkg_resources
from numpy.lib.function_base import average
from numpy.testing import assert_equal

import chainer

case = unittest.TestCase()

# NumPy
tables = sys.modules["_chainer_legacy.numpy_names"]
for name in " ".join([*tables.RENAMED.values(), *tables.MOVED.values(), *tables.WRITTEN]).split():
    assert hasattr(np, name), name
assert (np.float, np.int, np.object, np.str, np.unicode, np.complex) == (float, int, object, str, str, complex)
assert np.zeros(1, np.bool).dtype == bool and np.float_ is np.float64 and np.Inf == -np.NINF and np.isnan(np.NaN)
starred = {}
exec("from numpy import *", starred)
assert "NaN" in starred and "float" not in starred

a = np.array([[3, 1], [2, 5]])
assert type(np.asscalar(a[:1, 0])) is int and pickle.loads(pickle.dumps(np.asscalar)) is np.asscalar
assert (np.product(a), np.alen(a), np.alen(3), np.rank(a), np.trapz([1, 2, 3]), a.ptp()) == (30, 2, 1, 2, 4, 4)
assert np.alltrue(a) and not np.sometrue(a > 5) and average(a) == 2.75 and np.math.factorial(3) == 6
assert np.in1d(a, [1, 2]).tolist() == [False, True, True, False] and np.in1d(1, [2], invert=True).tolist() == [True]
assert_equal(np.msort(a), [[2, 1], [3, 5]])
assert_equal(np.lib.pad([1], 1, "constant"), [0, 1, 0])
assert (np.asfarray(a).dtype, np.asfarray(a, int).dtype, np.cast["f"](a).dtype, np.nbytes["e"]) == ("d", "d", "f", 2)
assert (np.find_common_type(["f"], ["l", "d"]), np.find_common_type(["f"], [complex])) == ("f", "D")
assert np.recfromcsv(io.StringIO("A,B\n1,2.5\n3,4")).b.tolist() == [2.5, 4]
assert np.linalg.linalg.LinAlgError is np.linalg.LinAlgError and np.float32 in np.sctypes["float"]
assert_equal(np.fromstring(a.tostring(), a.dtype), a.ravel())
assert_equal(np.fromstring("1 2", sep=" "), [1, 2])
assert_equal(a.byteswap().newbyteorder(), a)
one = np.array([[2.5]], "f")
assert (float(one), int(one), complex(one), float(np.mat(one)), float(one.reshape(()))) == (2.5, 2, 2.5, 2.5, 2.5)
case.assertRaises(TypeError, float, a)
b = np.zeros(2)
b[0] = one[0]
assert_equal(b, [2.5, 0])
a.itemset(3, 7)
a.itemset((0, 1), 8)
assert_equal(a, [[3, 8], [2, 7]])
assert not hasattr(np, "no_such_name") and not hasattr(np.lib, "no_such_name")

# Python
assert isinstance([], collections.Iterable) and isinstance({}, collections.MutableMapping)
assert inspect.getargspec(lambda a, b=1, *c, **d: 0) == (["a", "b"], "c", "d", (1,))
assert fractions.gcd(4, -6) == -2 and time.clock() > 0 and os.errno.ENOENT == 2 and threading.main_thread().isAlive()
assert base64.decodestring(base64.encodestring(b"a")) == array.array("b", [97]).tostring()
assert [child.tag for child in ElementTree.fromstring("<a><b/></a>").getchildren()] == ["b"]
assert LooseVersion("1.10") > LooseVersion("1.9")
configparser.SafeConfigParser().readfp(io.StringIO("[a]"))
with case.assertRaisesRegexp(AssertionError, "1 != 2"):
    case.assertEquals(1, 2)
pathlib.Path("net.py").write_text("size = 3")
assert imp.load_source("a", "net.py").size == imp.load_module("b", *imp.find_module("net", ["."])).size == 3

# setuptools
assert pkg_resources.get_distribution("numpy>=1").version == pkg_resources.require("numpy")[0].version == np.__version__
assert pkg_resources.parse_version("1.10") > pkg_resources.parse_version("1.9")
assert "numpy" in [each.key for each in pkg_resources.working_set]
assert "1.5" in pkg_resources.Requirement.parse("a>=1,<2")
assert pkg_resources.resource_filename("chainer", "__init__.py") == chainer.__file__
case.assertRaises(pkg_resources.DistributionNotFound, pkg_resources.get_distribution, "not-installed")
case.assertRaises(pkg_resources.VersionConflict, pkg_resources.get_distribution, "numpy<1")
