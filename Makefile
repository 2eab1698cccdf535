# `make demo` and `make test` each do all the set-up they need, on Debian or Ubuntu.

PYTHON ?= python3
BIN := .venv/bin
BUILD_PACKAGES := g++ cmake ninja-build python3-dev python3-venv libsimdjson-dev libxxhash-dev \
	libfast-float-dev libjpeg-dev libspng-dev libwebp-dev libhwy-dev zlib1g-dev
TEST_PACKAGES := iproute2 openssl strace
SOURCES := CMakeLists.txt pyproject.toml python/onecopy_run.pth $(shell find cmake src -type f)
PYTHON_FOLDERS := $(shell find python/onecopy -type d -not -name __pycache__)
CPP_FILES := $(shell find src tests/cpp examples benchmarks -name '*.cpp' -o -name '*.h')
FUZZ_SECONDS ?= 600
FRAMEWORKS ?= mmtrack mmdet detectron2 trainers libraries
GPU_PYTHON ?= 3.12
GPU_CUDA ?= 13.0
DEVICE ?= cuda
WHEELS := build/wheels/tools/bin/python scripts/wheels/build.py

.PHONY: demo five-failures test test-python test-cpp test-threads test-arm test-libc++ frameworks test-frameworks \
	test-gpu gpu-kit test-posix test-wheel test-windows lint docs format wheel wheels windows-wheels fuzz benchmark build-packages s3-server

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

# The C++ tests are built and run in the time that pytest's processes spend waiting.
test: .venv/onecopy.stamp .venv/test.stamp
	scripts/apt-install $(BUILD_PACKAGES) $(TEST_PACKAGES) libgtest-dev
	mkdir -p build
	nice $(MAKE) test-cpp >build/test-cpp.log 2>&1 & \
	$(MAKE) test-python; status=$$?; \
	if wait $$!; then grep PASSED build/test-cpp.log; else cat build/test-cpp.log; status=1; fi; \
	exit $$status

test-python: .venv/onecopy.stamp .venv/test.stamp
	scripts/apt-install $(TEST_PACKAGES)
	if command -v micromamba >/dev/null; then $(MAKE) s3-server; fi
	$(BIN)/pytest --numprocesses logical --maxprocesses 8 --dist worksteal $(ARGS)

s3-server:
	test -x build/s3-server/bin/weed || micromamba create --quiet --yes --prefix "$(CURDIR)/build/s3-server" \
		--channel conda-forge seaweedfs

frameworks: $(FRAMEWORKS:%=build/frameworks/%.stamp)

test-frameworks: frameworks
	set -e; for name in $(FRAMEWORKS); do \
		build/frameworks/$$name/bin/python -m pytest tests/frameworks/$$name $(ARGS); done

test-cpp: SANITIZERS := address,undefined
test-threads: SANITIZERS := thread
test-threads: TESTS := --gtest_filter='Engine*:*Threads*'
test-cpp test-threads: build-packages
	scripts/apt-install libgtest-dev
	cmake -S . -B build/$@ -G Ninja -DONECOPY_PYTHON=OFF -DONECOPY_TESTS=ON -DONECOPY_UNIFIED=ON \
		-DONECOPY_SANITIZE=$(SANITIZERS) -DCMAKE_CXX_FLAGS="-O1 -g1 -D_GLIBCXX_ASSERTIONS"
	cmake --build build/$@
	build/$@/onecopy_tests $(TESTS)

# macOS builds with clang and libc++, which lacks parts of C++20 that GCC's library has.
test-libc++: .venv/lint.stamp | build-packages
	scripts/apt-install clang-19 libc++-19-dev libc++abi-19-dev
	cmake -S . -B build/libc++ -G Ninja -DONECOPY_UNIFIED=ON -DCMAKE_CXX_COMPILER=clang++-19 \
		-DCMAKE_CXX_FLAGS="-stdlib=libc++ -O0" -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" \
		-Dnanobind_DIR="$$($(BIN)/python -m nanobind --cmake_dir)"
	cmake --build build/libc++

test-arm:
	scripts/test-arm

# With the layer that macOS gets.
test-posix: .venv/test.stamp | build-packages
	scripts/test-posix $(ARGS)

test-windows: build/wheels/tools.stamp .venv/onecopy.stamp
	$(WHEELS) --windows --dist build/windows/dist 3.11
	scripts/test-windows $(ARGS)

test-wheel: build/wheels/tools.stamp
	$(WHEELS) --dist build/wheels/dist 3.10
	touch build/wheels/3.10.stamp
	scripts/test-old-system 3.10 build/wheels/dist/onecopy-*-cp310-*.whl

# On a machine with a network. test-gpu then needs only what this leaves in build/gpu-kit.
gpu-kit: build/wheels/tools.stamp
	scripts/gpu-kit $(GPU_PYTHON) $(GPU_CUDA) "$(WITHOUT)" $(PHOTOS)

test-gpu:
	scripts/test-gpu "$(PYTHON)" $(DEVICE) "$(PARTS)" $(ARGS)

# ruff's cache misses that a new file of ours changes how another file's imports are sorted.
lint: .venv/onecopy.stamp .venv/test.stamp .venv/lint.stamp
	scripts/apt-install clang-format-19 clang-tidy-19 libgtest-dev
	$(BIN)/ruff check --no-cache
	$(BIN)/ruff format --check
	$(BIN)/python scripts/check-imports
	$(BIN)/python scripts/check-includes
	$(BIN)/pytest --quiet tests/lint
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/windows python/onecopy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/macos python/onecopy
	clang-format-19 --dry-run --Werror $(CPP_FILES)
	cmake -S . -B build/lint -G Ninja -DONECOPY_TESTS=ON -DONECOPY_UNIFIED=ON \
		-DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" -Dnanobind_DIR="$$($(BIN)/python -m nanobind --cmake_dir)"
	sed -n 's/.*"file": "\(.*\)".*/\1/p' build/lint/compile_commands.json | grep -v /nanobind/ | \
		xargs -d '\n' -P "$$(nproc)" -n 1 clang-tidy-19 -p build/lint --quiet
	scripts/apt-install g++-mingw-w64-x86-64-posix
	clang-tidy-19 --quiet src/os/windows/*.cpp -- -std=c++20 -Isrc --target=x86_64-w64-mingw32 \
		$(addprefix -isystem /usr/lib/gcc/x86_64-w64-mingw32/*-posix/include/,c++ c++/x86_64-w64-mingw32)

docs: .venv/docs.stamp
	$(BIN)/mkdocs build --strict

format: .venv/lint.stamp
	scripts/apt-install clang-format-19
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	clang-format-19 -i $(CPP_FILES)

# For Python 3.10 to 3.14, or for those in VERSIONS.
wheels: build/wheels/tools.stamp
	$(WHEELS) $(VERSIONS)

windows-wheels: build/wheels/tools.stamp
	$(WHEELS) --windows $(VERSIONS)

# For the version of PYTHON alone.
wheel: build/wheels/tools.stamp
	$(WHEELS) $$($(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')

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

.venv/test.stamp: requirements/test.txt requirements/test.alone.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $<
	$(BIN)/pip install --quiet --no-deps --requirement requirements/test.alone.txt
	touch $@

build/wheels/tools.stamp: requirements/wheel.txt | build-packages
	$(PYTHON) -m venv build/wheels/tools
	build/wheels/tools/bin/pip install --quiet --requirement $<
	touch $@

.venv/%.stamp: requirements/%.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $<
	touch $@

# One wheel for each version of Python, whichever environments take it.
build/wheels/3.%.stamp: $(SOURCES) build/wheels/tools.stamp
	$(WHEELS) --dist build/wheels/dist 3.$*
	touch $@

# A folder's time changes when a file is added to it.
build/frameworks/%.stamp: $(SOURCES) $(PYTHON_FOLDERS) $(wildcard requirements/frameworks/*) | build-packages
	scripts/framework-env $*
	touch $@
