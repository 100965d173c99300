# Everything is installed into a local environment; nothing outside this folder changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CXX_SOURCES := $(shell find chainerx_cc examples -name '*.cc' -o -name '*.h') tests/chainerx_cc/compare_kernels.cc
CMAKE := cmake -G Ninja -DCHAINERX_WERROR=ON -S .
WITH_PYTHON = -DPython_EXECUTABLE=$(BIN)/python -Dpybind11_DIR=$(shell $(BIN)/python -m pybind11 --cmakedir)
# Where setup.py builds. C++ programs reuse the extension's object files.
OBJECTS = build/cmake-$(shell $(BIN)/python -c "import sys; print(sys.implementation.cache_tag)")
BLAS = $(shell $(BIN)/python -c "from chainerx import _blas; print(_blas.library_path())")

.PHONY: mnist test peers lint format benchmark reference wheel sdist install-check cpp-example sanitize clang aarch64 \
  gpu-check clean

mnist: $(VENV)/.installed $(VENV)/.extra-plot
	$(BIN)/python examples/mnist/train_mnist.py $(ARGS)

test: $(VENV)/.installed $(VENV)/.extra-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto $(ARGS)

# The large packages that some tests compare with. Without them, those tests skip.
peers: $(VENV)/.extra-peers $(VENV)/cupy/.installed

lint: $(VENV)/.installed $(VENV)/.extra-test $(VENV)/.extra-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run -Werror $(CXX_SOURCES)
	$(BIN)/python tools/link_tree.py
	$(BIN)/mypy

format: $(VENV)/.installed $(VENV)/.extra-lint
	$(BIN)/python tools/stubs.py
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CXX_SOURCES)

benchmark: $(VENV)/.installed $(VENV)/.extra-benchmark
	$(BIN)/python benchmarks/steps.py $(ARGS)

reference: $(VENV)/.installed $(VENV)/.extra-reference
	$(BIN)/python tools/reference.py

# A manylinux wheel, in dist/. setuptools would also pack whatever an earlier build left in its folders.
wheel: $(VENV)/.extra-package
	rm -rf build/wheel build/lib.* build/bdist.* dist/*.whl
	$(BIN)/python -m build -q --no-isolation --wheel --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl

sdist: $(VENV)/.extra-package
	$(BIN)/python -m build -q --no-isolation --sdist

# Installs the wheel, or FROM=anything that pip takes, in a new environment outside this folder, and trains there.
install-check:
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && $(PYTHON) -m venv "$$folder" && \
	  "$$folder/bin/python" -m pip install -q $(or $(FROM),dist/*.whl) && \
	  cd "$$folder" && bin/python -E $(CURDIR)/tools/check_install.py

# Trains an MLP on the core with no Python.
cpp-example: $(VENV)/.installed
	cmake --build $(OBJECTS) --target train_mlp
	$(OBJECTS)/train_mlp $(BLAS)

# The core's tests under AddressSanitizer and UBSan. Python itself leaks at exit, so leaks are not reported.
sanitize: $(VENV)/.installed $(VENV)/.extra-test
	$(CMAKE) -B build/sanitize -DCHAINERX_WERROR=OFF -DCHAINERX_SANITIZE=ON $(WITH_PYTHON)
	cmake --build build/sanitize --target _core
	rm -rf build/sanitize/chainerx && cp -r chainerx_cc/python/chainerx build/sanitize/
	rm build/sanitize/chainerx/*.so && cp build/sanitize/_core*.so build/sanitize/chainerx/
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(abspath build/sanitize) \
	  $(BIN)/python -m pytest -q --capture=sys $(or $(ARGS),tests/chainerx_cc --ignore tests/chainerx_cc/cuda)

# Builds the extension with clang, where a warning is an error, and compares its kernels with those of the usual build.
clang: $(VENV)/.installed
	$(CMAKE) -B build/clang -DCMAKE_CXX_COMPILER=clang++ $(WITH_PYTHON)
	cmake --build build/clang --target _core compare_kernels
	cmake --build $(OBJECTS) --target compare_kernels
	$(OBJECTS)/compare_kernels write $(BLAS) | build/clang/compare_kernels check $(BLAS)

# The same comparison for 64-bit Arm. It needs Debian's g++-aarch64-linux-gnu and qemu-user.
aarch64: $(VENV)/.installed $(VENV)/aarch64/.installed
	$(CMAKE) -B build/aarch64 -DCHAINERX_PYTHON=OFF -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/aarch64 --target compare_kernels
	cmake --build $(OBJECTS) --target compare_kernels
	$(OBJECTS)/compare_kernels write $(BLAS) | qemu-aarch64 -L /usr/aarch64-linux-gnu \
	  build/aarch64/compare_kernels check $(VENV)/aarch64/scipy_openblas32/lib/libscipy_openblas*

# A first run on a GPU. It uses $(PYTHON) with the packages that it has, and no network.
gpu-check:
	$(PYTHON) tools/gpu_check.py $(ARGS)

clean:
	rm -rf build dist $(VENV) *.egg-info chainerx_cc/python/chainerx/*.so

$(VENV)/.created: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q $$($(BIN)/python tools/requirements.py build)
	touch $@

$(VENV)/.extra-%: $(VENV)/.created
	$(BIN)/python -m pip install -q $$($(BIN)/python tools/requirements.py $*)
	touch $@

$(VENV)/cupy/.installed: $(VENV)/.created
	$(BIN)/python -m pip install -q --upgrade --no-deps --target $(@D) $$($(BIN)/python tools/requirements.py test-cupy)
	touch $@

$(VENV)/aarch64/.installed: $(VENV)/.created
	$(BIN)/python -m pip install -q --upgrade --no-deps --target $(@D) --platform manylinux_2_28_aarch64 scipy-openblas32
	touch $@

$(VENV)/.installed: $(VENV)/.created setup.py CMakeLists.txt $(CXX_SOURCES)
	@echo "Compiling the core; the first time takes a few minutes."
	$(BIN)/python -m pip install -q --no-build-isolation -e .
	$(BIN)/python -m compileall -q framework functions links chainermn onnx_chainer chainerx_cc/python
	touch $@
