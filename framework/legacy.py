"""Runs a program with the names that NumPy, Python and setuptools have removed, such as ``np.float``.

    python -m chainer.legacy script.py ARGS
    python -m chainer.legacy -m module ARGS

The arguments are those of ``python``. The names are restored in that run and in the Python processes that it starts.
Importing this module restores nothing.
"""

import os
import subprocess
import sys
from pathlib import Path


def _main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, file=sys.stdout if arguments else sys.stderr)
        raise SystemExit(0 if arguments else 2)
    if sys.flags.no_site:
        raise SystemExit("chainer.legacy needs the site module, so it cannot run under python -S")
    options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    options += ["-u"] * getattr(sys.stdout, "write_through", False) + ["-i"] * sys.flags.interactive
    environment = dict(os.environ)
    if sys.flags.ignore_environment:  # The same isolation, but with our PYTHONPATH let through.
        environment = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
        options = [option for option in options if option not in ("-E", "-I")] + ["-s", "-P"] * sys.flags.isolated
    folders = [str(Path(__file__).with_name("_compat") / "legacy"), environment.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    # A new interpreter, not runpy: the program gets Python's own __main__ and tracebacks, and can still set
    # OMP_NUM_THREADS or CHAINER_DTYPE before it imports anything. It finds legacy/sitecustomize.py as it starts.
    os.execve(sys.executable, [sys.executable, *options, *arguments], environment)


if __name__ == "__main__":
    _main(sys.argv[1:])
