# Everything is installed into a local environment; nothing outside this folder changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

CXX_SOURCES := $(shell find chainerx_cc examples -name '*.cc' -o -name '*.h')
CMAKE := cmake -G Ninja -DCHAINERX_WERROR=ON -S .
BLAS = $(shell $(BIN)/python -c "from chainerx import _blas; print(_blas.library_path())")

.PHONY: mnist test lint format benchmark reference cpp-example sanitize aarch64 cupy gpu-check clean

mnist: $(VENV)/.installed $(VENV)/.extra-plot
	$(BIN)/python examples/mnist/train_mnist.py $(ARGS)

test: $(VENV)/.installed $(VENV)/.extra-test
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto $(ARGS)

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

# Trains an MLP on the core with no Python. It reuses the extension's object files.
cpp-example: FOLDER = build/cmake-$(shell $(BIN)/python -c "import sys; print(sys.implementation.cache_tag)")
cpp-example: $(VENV)/.installed
	cmake --build $(FOLDER) --target train_mlp
	$(FOLDER)/train_mlp $(BLAS)

# The core's tests under AddressSanitizer and UBSan. Python itself leaks at exit, so leaks are not reported.
sanitize: $(VENV)/.installed $(VENV)/.extra-test
	$(CMAKE) -B build/sanitize -DCHAINERX_WERROR=OFF -DCHAINERX_SANITIZE=ON -DPython_EXECUTABLE=$(BIN)/python \
	  -Dpybind11_DIR=$$($(BIN)/python -m pybind11 --cmakedir)
	cmake --build build/sanitize --target _core
	rm -rf build/sanitize/chainerx && cp -r chainerx_cc/python/chainerx build/sanitize/
	rm build/sanitize/chainerx/*.so && cp build/sanitize/_core*.so build/sanitize/chainerx/
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(abspath build/sanitize) \
	  $(BIN)/python -m pytest -q --capture=sys $(or $(ARGS),tests/chainerx_cc --ignore tests/chainerx_cc/cuda)

# Checks that the vector loops compile for 64-bit Arm.
aarch64: $(VENV)/.created
	$(CMAKE) -B build/aarch64 -DCHAINERX_PYTHON=OFF -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/aarch64 --target portable

# Lets `make test` check the cuda backend against the real CuPy and NVRTC, which need no GPU.
cupy: $(VENV)/cupy/.installed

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

$(VENV)/.installed: $(VENV)/.created setup.py CMakeLists.txt $(CXX_SOURCES)
	@echo "Compiling the core; the first time takes a few minutes."
	$(BIN)/python -m pip install -q --no-build-isolation -e .
	$(BIN)/python -m compileall -q framework functions links chainermn onnx_chainer chainerx_cc/python
	touch $@
