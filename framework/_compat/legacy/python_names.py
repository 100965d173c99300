"""The names that the standard library has lost since Python 3.6."""

import collections
import contextlib
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .methods import set_method

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def getargspec(func: Callable[..., object]) -> ArgSpec:
    spec = importlib.import_module("inspect").getfullargspec(func)
    if spec.kwonlyargs:
        raise ValueError(f"{func!r} has keyword-only parameters: use inspect.signature")
    return ArgSpec(*spec[:4])


def gcd(a: int, b: int) -> int:
    """Unlike ``math.gcd``, it has the sign of b."""
    while b:
        a, b = b, a % b
    return a


def escape(s: str, quote: bool = False) -> str:
    text = importlib.import_module("html").escape(s, quote=False)
    return text.replace('"', "&quot;") if quote else text


def assert_subset(self: Any, subset: dict, dictionary: dict, msg: str | None = None) -> None:
    self.assertEqual(subset, {key: dictionary[key] for key in subset if key in dictionary}, msg)


def calling(name: str) -> Callable[..., object]:
    """A method that calls another, which a subclass may override."""
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


_ABCS = """AsyncGenerator AsyncIterable AsyncIterator Awaitable ByteString Callable Collection Container Coroutine
    Generator Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping MutableSequence
    MutableSet Reversible Sequence Set Sized ValuesView"""
_ASSERTIONS = {
    "assertTrue": "assert_ failUnless",
    "assertFalse": "failIf",
    "assertEqual": "assertEquals failUnlessEqual",
    "assertNotEqual": "assertNotEquals failIfEqual",
    "assertAlmostEqual": "assertAlmostEquals failUnlessAlmostEqual",
    "assertNotAlmostEqual": "assertNotAlmostEquals failIfAlmostEqual",
    "assertRaises": "failUnlessRaises",
    "assertRaisesRegex": "assertRaisesRegexp",
    "assertRegex": "assertRegexpMatches",
    "assertNotRegex": "assertNotRegexpMatches",
}

# For each module, its old names and methods. A string says where the value is today.
REMOVED: dict[str, dict[str, object]] = {
    "array": {"array.tostring": calling("tobytes"), "array.fromstring": calling("frombytes")},
    "base64": {"encodestring": "base64:encodebytes", "decodestring": "base64:decodebytes"},
    "cgi": {"escape": escape, "parse_qs": "urllib.parse:parse_qs", "parse_qsl": "urllib.parse:parse_qsl"},
    "collections": {name: f"_collections_abc:{name}" for name in _ABCS.split()},
    "configparser": {"SafeConfigParser": "configparser:ConfigParser", "RawConfigParser.readfp": calling("read_file")},
    "fractions": {"gcd": gcd},
    "html.parser": {"HTMLParser.unescape": lambda self, s: importlib.import_module("html").unescape(s)},
    "inspect": {"ArgSpec": ArgSpec, "getargspec": getargspec},
    "locale": {"format": "locale:format_string"},
    "os": {"errno": "errno:"},
    "threading": {"Thread.isAlive": calling("is_alive")},
    "time": {"clock": "time:process_time"},
    "unittest": {
        "TestCase.assertDictContainsSubset": assert_subset,
        **{f"TestCase.{old}": calling(new) for new, names in _ASSERTIONS.items() for old in names.split()},
    },
    "xml.etree.ElementTree": {
        "Element.getchildren": lambda self: list(self),
        "Element.getiterator": lambda self, tag=None: list(self.iter(tag)),
        "ElementTree.getiterator": lambda self, tag=None: list(self.iter(tag)),
    },
}


def restore(module: ModuleType) -> None:
    """Adds what the module lacks, and replaces nothing."""
    for path, value in REMOVED[module.__name__].items():
        owner, _, name = path.rpartition(".")
        with contextlib.suppress(AttributeError):  # The program may have a module of its own by this name.
            if isinstance(value, str):
                home, _, attribute = value.partition(":")
                value = importlib.import_module(home)
                value = getattr(value, attribute) if attribute else value
            if not owner:
                vars(module).setdefault(name, value)
            elif callable(value) and not hasattr(getattr(module, owner), name):
                set_method(getattr(module, owner), name, value)
