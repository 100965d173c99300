"""Maps the source folders to their import names, and builds the extension with CMake."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
FOLDERS = {
    "chainer": "framework",
    "chainer.functions": "functions",
    "chainer.links": "links",
    "chainerx": "chainerx_cc/python/chainerx",
    "chainermn": "chainermn",
    "onnx_chainer": "onnx_chainer",
}


def find_tool(name: str) -> str:
    found = shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]))
    if found is None:
        raise SystemExit(f"building needs {name}: pip install {name}")
    return found


class BuildWithCMake(build_ext):
    def build_extension(self, extension: Extension) -> None:
        # The folder is kept between builds, so that only changed files are compiled again.
        folder = ROOT / "build" / f"cmake-{sys.implementation.cache_tag}"
        target = Path(self.get_ext_fullpath(extension.name)).resolve()
        cmake = find_tool("cmake")
        # Paths are given each time, because those in the cache may be of a build environment that pip has removed.
        settings = {
            "CMAKE_MAKE_PROGRAM": find_tool("ninja"),
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "CHAINERX_WERROR": os.environ.get("CHAINERX_WERROR", "OFF"),
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        subprocess.run([cmake, "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
        subprocess.run([cmake, "--build", folder, "--target", "_core"], check=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / target.name, target)


setup(
    package_dir=FOLDERS,
    packages=[
        package
        for name, folder in FOLDERS.items()
        for package in (name, *(f"{name}.{inner}" for inner in find_packages(folder)))
    ],
    package_data={"": ["py.typed", "*.pyi", "*.npz", "*.md", "kernels/*.cu", "kernels/*.cuh"]},
    ext_modules=[Extension("chainerx._core", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
