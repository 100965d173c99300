"""What programs ask of ``pkg_resources``: versions, requirements, entry points and a package's files."""

import importlib
import os
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import BinaryIO

from packaging import requirements
from packaging.version import Version

parse_version = Version


class ResolutionError(Exception):
    pass


class DistributionNotFound(ResolutionError):
    pass


class VersionConflict(ResolutionError):
    pass


class Distribution:
    def __init__(self, found: metadata.Distribution) -> None:
        self.project_name, self.version = found.name.replace("_", "-"), found.version
        self.key, self.location = self.project_name.lower(), str(found.locate_file(""))
        self._requires = found.requires or []

    @property
    def parsed_version(self) -> Version:
        return Version(self.version)

    def requires(self, extras: Iterable[str] = ()) -> list["Requirement"]:
        extras = ["", *extras]
        return [r for r in parse_requirements(self._requires) if any(map(r.applies, extras))]

    def __repr__(self) -> str:
        return f"{self.project_name} {self.version}"


class Requirement(requirements.Requirement):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.project_name, self.key = self.name, self.name.replace("_", "-").lower()
        self.specs = [(spec.operator, spec.version) for spec in self.specifier]

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        return cls(text)

    def applies(self, extra: str = "") -> bool:
        return self.marker is None or self.marker.evaluate({"extra": extra})

    def __contains__(self, item: Distribution | str) -> bool:
        if isinstance(item, Distribution):
            return item.key == self.key and item.version in self
        return self.specifier.contains(item, prereleases=True)


class WorkingSet:
    def __iter__(self) -> Iterator[Distribution]:
        return iter(self.by_key.values())

    @property
    def by_key(self) -> dict[str, Distribution]:
        found = [Distribution(each) for each in metadata.distributions() if each.name]
        return {each.key: each for each in reversed(found)}  # The first on the path wins.


working_set = WorkingSet()


def parse_requirements(lines: str | Iterable[str]) -> Iterator[Requirement]:
    for text in lines.splitlines() if isinstance(lines, str) else lines:
        if not isinstance(text, str) or "\n" in text:
            yield from parse_requirements(text)
        elif text := f" {text}".partition(" #")[0].strip():
            yield Requirement(text)


def get_distribution(dist: Distribution | Requirement | str) -> Distribution:
    if isinstance(dist, Distribution):
        return dist
    wanted = Requirement(str(dist))
    try:
        found = Distribution(metadata.distribution(wanted.name))
    except metadata.PackageNotFoundError:
        raise DistributionNotFound(f"{wanted} is required, but is not installed") from None
    if wanted.specs and found.version not in wanted:
        raise VersionConflict(f"{wanted} is required, but {found} is installed")
    return found


def require(*wanted: str) -> list[Distribution]:
    """The distributions, followed by all that they require."""
    queue, found = [r for r in parse_requirements(wanted) if r.applies()], dict[str, Distribution]()
    for requirement in queue:
        dist = get_distribution(requirement)
        found.setdefault(dist.key, dist)
        queue += [r for r in dist.requires(requirement.extras) if r not in queue]
    return list(found.values())


def iter_entry_points(group: str, name: str | None = None) -> Iterator[metadata.EntryPoint]:
    return (point for point in metadata.entry_points(group=group) if name in (None, point.name))


def resource_filename(package: str, name: str) -> str:
    return os.path.join(os.path.dirname(importlib.import_module(package).__file__ or ""), name)


def resource_stream(package: str, name: str) -> BinaryIO:
    return open(resource_filename(package, name), "rb")


def resource_string(package: str, name: str) -> bytes:
    return Path(resource_filename(package, name)).read_bytes()


def resource_exists(package: str, name: str) -> bool:
    return os.path.exists(resource_filename(package, name))


def resource_isdir(package: str, name: str) -> bool:
    return os.path.isdir(resource_filename(package, name))


def resource_listdir(package: str, name: str) -> list[str]:
    return os.listdir(resource_filename(package, name))


def declare_namespace(package: str) -> None:
    module = importlib.import_module(package)
    module.__path__ = importlib.import_module("pkgutil").extend_path(module.__path__, package)
