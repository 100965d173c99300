"""The protocol by which an object describes its state once, for both saving and loading."""

import warnings
from typing import Any, Self


class AbstractSerializer:
    """Visits an object's state. An object takes part by defining ``serialize(self, serializer)``."""

    def __getitem__(self, key: str) -> Self:
        """The serializer for a part of the object, whose keys are nested under ``key``."""
        raise NotImplementedError

    def __call__(self, key: str, value: Any) -> Any:
        """Saves or loads one value, and returns what the caller should keep. Arrays are loaded in place."""
        raise NotImplementedError


class Serializer(AbstractSerializer):
    """The base of serializers that save."""

    def save(self, obj: Any) -> None:
        """Saves the state of ``obj``."""
        obj.serialize(self)


class Deserializer(AbstractSerializer):
    """The base of serializers that load."""

    def load(self, obj: Any) -> None:
        """Loads state into ``obj``."""
        obj.serialize(self)


def optional(serializer: AbstractSerializer, key: str, value: Any) -> Any:
    """Serializes a value that older files lack. It stays as it is when they do."""
    try:
        return serializer(key, value)
    except KeyError:
        return value


def expected(serializer: AbstractSerializer, key: str, value: Any, fallback: Any) -> Any:
    """Serializes a value that exact resumption needs. If the file lacks it, warns and returns ``fallback``."""
    try:
        return serializer(key, value)
    except KeyError as error:
        warnings.warn(f"the run may not resume exactly where it stopped: {error.args[0]}", stacklevel=2)
        return fallback


def serialize_number(serializer: AbstractSerializer, key: str, value: Any) -> Any:
    """Serializes a number, or None, that comes back with the type it was saved with."""
    if not isinstance(serializer, Deserializer):
        serializer(key, value)
        return value
    loaded = serializer(key, None)
    return value if loaded is None else loaded.item() if hasattr(loaded, "item") else loaded


def serialize_json(serializer: AbstractSerializer, key: str, value: Any) -> Any:
    """Serializes nested lists and dicts as one string. NumPy values come back as Python's."""
    import json

    text = json.dumps(value, default=lambda item: item.tolist())
    loaded = serializer(key, text)
    return json.loads(loaded) if isinstance(serializer, Deserializer) and loaded is not text else value


def serialize_random_state(serializer: AbstractSerializer, key: str, source: Any) -> None:
    """Serializes ``numpy.random``, a RandomState or a Generator, in place. Older files leave it as it is."""
    generator = None if hasattr(source, "get_state") else source.bit_generator
    state = generator.state if generator else source.get_state(legacy=False)
    try:
        state = serialize_json(serializer, key, state)
    except KeyError:
        return
    if isinstance(serializer, Deserializer):
        if generator:
            generator.state = state
        else:
            source.set_state(state)
