# `make demo` and `make test` each do all the set-up they need, on Debian or Ubuntu.

PYTHON ?= python3
BIN := .venv/bin
BUILD_PACKAGES := g++ cmake ninja-build python3-dev python3-venv libsimdjson-dev libxxhash-dev \
	libjpeg-dev libspng-dev libwebp-dev libhwy-dev zlib1g-dev
SOURCES := CMakeLists.txt pyproject.toml python/onecopy_run.pth $(shell find cmake src -type f)
CPP_FILES := $(shell find src tests/cpp examples benchmarks -name '*.cpp' -o -name '*.h')
FUZZ_SECONDS ?= 600
FRAMEWORKS ?= mmtrack mmdet detectron2 trainers libraries
GPU_PYTHON ?= 3.12
DEVICE ?= cuda

.PHONY: demo five-failures test test-python test-cpp test-threads test-arm test-frameworks test-gpu gpu-kit \
	lint format wheel fuzz benchmark build-packages s3-server

demo: .venv/onecopy.stamp
ifeq ($(ANNOTATIONS)$(IMAGES),)
	$(BIN)/python examples/draw_shapes.py build/demo
	$(BIN)/onecopy feed build/demo/annotations.json build/demo/images --preview build/preview.png
else
	@test -n "$$ANNOTATIONS" -a -n "$$IMAGES" || { echo "Give both ANNOTATIONS=file.json and IMAGES=folder."; exit 2; }
	$(BIN)/onecopy feed "$$ANNOTATIONS" "$$IMAGES" --preview build/preview.png
endif

five-failures: .venv/onecopy.stamp .venv/test.stamp build/frameworks/mmtrack.stamp build/frameworks/detectron2.stamp
	$(BIN)/python examples/five_failures/show.py $(ARGS)

test: test-cpp test-python

test-python: .venv/onecopy.stamp .venv/test.stamp
	scripts/apt-install iproute2 openssl strace
	if command -v micromamba >/dev/null; then $(MAKE) s3-server; fi
	$(BIN)/pytest

s3-server:
	test -x build/s3-server/bin/weed || micromamba create --quiet --yes --prefix "$(CURDIR)/build/s3-server" \
		--channel conda-forge seaweedfs

test-frameworks: $(FRAMEWORKS:%=build/frameworks/%.stamp)
	set -e; for name in $(FRAMEWORKS); do build/frameworks/$$name/bin/python -m pytest tests/frameworks/$$name; done

test-cpp: SANITIZERS := address,undefined
test-threads: SANITIZERS := thread
test-threads: TESTS := --gtest_filter='Engine*:*Threads*'
test-cpp test-threads: build-packages
	scripts/apt-install libgtest-dev
	cmake -S . -B build/$@ -G Ninja -DONECOPY_PYTHON=OFF -DONECOPY_TESTS=ON -DONECOPY_UNIFIED=ON \
		-DONECOPY_SANITIZE=$(SANITIZERS) -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS"
	cmake --build build/$@
	build/$@/onecopy_tests $(TESTS)

test-arm:
	scripts/test-arm

# On a machine with a network. test-gpu then needs only what this leaves in build/gpu-kit.
gpu-kit: | build-packages
	scripts/gpu-kit $(GPU_PYTHON)

test-gpu:
	scripts/test-gpu "$(PYTHON)" $(DEVICE) $(ARGS)

lint: .venv/onecopy.stamp .venv/test.stamp .venv/lint.stamp
	scripts/apt-install clang-format-19 clang-tidy-19 libgtest-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python scripts/check-imports
	$(BIN)/python scripts/check-includes
	$(BIN)/pytest --quiet tests/lint
	$(BIN)/mypy
	clang-format-19 --dry-run --Werror $(CPP_FILES)
	cmake -S . -B build/lint -G Ninja -DONECOPY_TESTS=ON -DONECOPY_UNIFIED=ON \
		-DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" -Dnanobind_DIR="$$($(BIN)/python -m nanobind --cmake_dir)"
	sed -n 's/.*"file": "\(.*\)".*/\1/p' build/lint/compile_commands.json | grep -v /nanobind/ | \
		xargs -d '\n' -P "$$(nproc)" -n 1 clang-tidy-19 -p build/lint --quiet

format: .venv/lint.stamp
	scripts/apt-install clang-format-19
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	clang-format-19 -i $(CPP_FILES)

wheel: .venv/wheel.stamp | build-packages
	$(BIN)/python scripts/build-wheel

fuzz: .venv/onecopy.stamp .venv/test.stamp
	scripts/fuzz $(FUZZ_SECONDS) $(TARGETS)

benchmark: .venv/onecopy.stamp .venv/test.stamp .venv/benchmark.stamp s3-server
	$(BIN)/python benchmarks/run.py $(ARGS)

build-packages:
	@scripts/apt-install $(BUILD_PACKAGES)

$(BIN)/pip: | build-packages
	$(PYTHON) -m venv .venv

.venv/onecopy.stamp: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q python  # as pip does for a wheel: every Python beneath a run imports these
	touch $@

# The last three ask for an older NumPy or the OpenCV that needs a desktop, and work without them.
.venv/test.stamp: requirements/test.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $<
	$(BIN)/pip install --quiet --no-deps lvis==0.5.3 lyft-dataset-sdk==0.0.8 nuscenes-devkit==1.2.0
	touch $@

.venv/%.stamp: requirements/%.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $<
	touch $@

build/frameworks/%.stamp: $(SOURCES) $(wildcard requirements/frameworks/*) | build-packages
	scripts/framework-env $*
	touch $@
