# make demo    fit a parameter from C, then an image from Python   IMAGE=photo.jpg
# make test    the C and Python tests, on each device              DEVICE=cpu
# make bench   time the workloads beside the peers                 DEVICE=cuda ARGS="--help"
# make lint    clang-format, clang-tidy, ruff and mypy
# make docs    the manual as a site, in build/site
# make wheel   the sdist and a manylinux wheel, in dist/
# make test-install   each way of installing, from outside the checkout
# make test-interop   sharing arrays with PyTorch and JAX, which it installs
# make test-applications   MuJoCo Warp against its C engine       ARGS='-k small'
# make test-matrix    the CPU's tests for each Clang and vector width       CLANGS="clang-16"
# make test-newest    tests with the newest Clang and Python, from conda-forge
# make test-oldest    tests with the oldest Python and NumPy that adjit takes
# make test-aarch64   the C tests for AArch64, under qemu-user
# make fuzz    each libFuzzer target                               SECONDS=60
# make sanitize, make sanitize-threads   the C tests under ASan and UBSan, or TSan
# make sanitize-gpu   the GPU's tests under compute-sanitizer               TOOLS=memcheck
#
# On Debian and Ubuntu, each installs what it misses: system packages, and Python's in .venv.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
BUILD := build/release
IMAGE ?=
DEVICE ?=
ARGS ?=
SECONDS ?= 60
CLANGS ?= clang-14 clang-16 clang-19
NEWEST := build/newest
OLDEST := build/oldest
APPLICATIONS := build/applications
WHEEL_TOOLS := build/wheel-tools
READING_PYTHON := $(addprefix tests/python/test_,translation.py names.py pitfalls.py values.py bad_input.py \
	lost_paths.py host_constants.py)
PEERS ?= warp-lang jax taichi drjit

NEEDS_MICROMAMBA := command -v micromamba >/dev/null || \
	{ echo "This needs micromamba on PATH." >&2; exit 1; }
INSTALL_PACKAGES := PYTHON="$(PYTHON)" sh tools/install_packages.sh
PIP_INSTALL := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
SITE_PACKAGES = $$($(VENV)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
WITH_NVRTC = LD_LIBRARY_PATH="$${LD_LIBRARY_PATH:+$$LD_LIBRARY_PATH:}$(SITE_PACKAGES)/nvidia/cuda_nvrtc/lib"
CTEST = $(WITH_NVRTC) ctest --parallel $(JOBS) --output-on-failure --no-tests=error --test-dir
SOURCES = find $(wildcard benchmarks bindings builtins cache cli codegen examples include runtime support tests)

SYSTEM_LIBRARIES := $(shell PATH="$$PATH:/sbin" ldconfig -p | grep -oE 'lib(cuda|nvrtc)\.so\.[0-9]+')
HAS_DRIVER := $(filter libcuda.so.1,$(SYSTEM_LIBRARIES))
HAS_NVRTC := $(filter libnvrtc.so.12 libnvrtc.so.13,$(SYSTEM_LIBRARIES)) \
	$(wildcard /usr/local/cuda/lib64/libnvrtc.so.1[23])
NVRTC := $(if $(strip $(HAS_NVRTC)),,$(VENV)/nvrtc.installed)

ifneq ($(DEVICE),)
export ADJIT_TEST_DEVICE := $(DEVICE)
endif
DEVICE_FLAG := $(if $(DEVICE),--device "$(DEVICE)")

.PHONY: test-applications demo test test-c test-python test-interop interop-packages test-install fuzz bench lint lint-python lint-format lint-c \
	sanitize sanitize-threads sanitize-gpu library package wheel docs \
	test-matrix test-matrix-slice matrix-packages test-newest newest-packages test-aarch64 c-tests \
	test-oldest oldest-packages system-packages test-packages clean
.NOTPARALLEL:

demo: package $(VENV)/demo.installed $(if $(HAS_DRIVER),$(NVRTC))
	cmake --build $(BUILD) --target fit_gravity
	$(WITH_NVRTC) $(BUILD)/fit_gravity examples/c/pendulum.aj $(DEVICE)
	$(WITH_NVRTC) $(VENV)/bin/python examples/python/splat_image.py $(if $(IMAGE),"$(IMAGE)") \
		--output build/splat.png $(DEVICE_FLAG) $(ARGS)

test: test-c test-python

test-c: c-tests $(VENV)/created $(NVRTC)
	$(CTEST) $(BUILD)

c-tests: test-packages
	cmake -S . -B $(BUILD) -G Ninja -DADJIT_BUILD_TESTS=ON $(CMAKE_ARGS)
	cmake --build $(BUILD)

test-python: test-packages package $(VENV)/test.installed $(NVRTC)
	$(WITH_NVRTC) $(VENV)/bin/python -m pytest --numprocesses $(JOBS) --durations 5 $(ARGS)

test-interop: test-packages package interop-packages
	$(WITH_NVRTC) $(VENV)/bin/python -m pytest tests/python/test_sharing*.py $(ARGS)

# Several gigabytes, of which the tests import little, so bytecode is left for first use.
interop-packages: $(VENV)/test.installed
	$(PIP_INSTALL) --no-compile --group interop

test-install: test-packages library wheel $(VENV)/test.installed
	$(WITH_NVRTC) $(VENV)/bin/python -m pytest tests/install $(ARGS)

test-applications: package $(VENV)/test.installed $(APPLICATIONS) $(NVRTC)
	$(WITH_NVRTC) PYTHONPATH=$(APPLICATIONS) $(VENV)/bin/python -m pytest tests/applications $(ARGS)

# Without what they depend on, since that includes Warp.
$(APPLICATIONS): | $(VENV)/created
	$(PIP_INSTALL) --no-deps --target $@ mujoco-warp==4.1.0 mujoco-core==4.1.0 newton==1.9.0 \
		absl-py etils fsspec importlib_resources typing_extensions zipp

test-matrix: matrix-packages c-tests package $(VENV)/test.installed
	CLANGS="$(CLANGS)" JOBS=$(JOBS) sh tests/matrix/cpu.sh $(BUILD) $(VENV)/bin/python $(ARGS)

test-matrix-slice: matrix-packages c-tests
	CLANGS="$(CLANGS)" JOBS=$(JOBS) C_TESTS='simd_(math|sums)|fit_gravity' \
		sh tests/matrix/cpu.sh $(BUILD) ""

matrix-packages:
	@$(INSTALL_PACKAGES) $(CLANGS)

test-newest: c-tests newest-packages
	CLANGS="$(abspath $(NEWEST))/bin/clang" JOBS=$(JOBS) C_TESTS='simd_(math|ops)|fit_gravity' \
		sh tests/matrix/cpu.sh $(BUILD) ""
	ADJIT_CLANG="$(abspath $(NEWEST))/bin/clang" ADJIT_LIBRARY="$(abspath $(BUILD))/libadjit.so" \
		PYTHONPATH="$(abspath bindings/python)" $(NEWEST)/bin/python -m pytest --device cpu \
		--numprocesses $(JOBS) $(or $(ARGS),$(READING_PYTHON))

newest-packages:
	@$(NEEDS_MICROMAMBA)
	test -d $(NEWEST) || micromamba create --quiet --yes --prefix $(abspath $(NEWEST)) \
		--channel conda-forge clang python pip
	$(NEWEST)/bin/python -m pip install --quiet --disable-pip-version-check \
		numpy mpmath pytest pytest-xdist

test-oldest: c-tests oldest-packages
	ADJIT_LIBRARY="$(abspath $(BUILD))/libadjit.so" PYTHONPATH="$(abspath bindings/python)" \
		$(OLDEST)/bin/python -m pytest --device cpu --numprocesses $(JOBS) \
		$(or $(ARGS),$(READING_PYTHON))

oldest-packages:
	@$(NEEDS_MICROMAMBA)
	test -d $(OLDEST) || micromamba create --quiet --yes --prefix $(abspath $(OLDEST)) \
		--channel conda-forge python=3.10 pip
	$(OLDEST)/bin/python -m pip install --quiet --disable-pip-version-check \
		'numpy==1.23.*' mpmath pytest pytest-xdist

test-aarch64: system-packages
	@$(INSTALL_PACKAGES) gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
	sh tests/matrix/aarch64.sh --parallel $(JOBS) $(ARGS)

fuzz: test-packages
	@$(INSTALL_PACKAGES) libclang-rt-dev
	cmake -S . -B build/fuzz -G Ninja -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_C_COMPILER=clang \
		-DADJIT_BUILD_TESTS=ON -DADJIT_SANITIZE=fuzzer-no-link,address,undefined
	cmake --build build/fuzz --target adjit_command
	mkdir -p build/fuzz/fuzz_bundle.corpus
	build/fuzz/adjit compile tests/bundles/format-1.aj -o build/fuzz/fuzz_bundle.corpus/current.ajb
	set -e; for name in $(basename $(notdir $(wildcard tests/fuzz/fuzz_*.c))); do \
		cmake --build build/fuzz --target $$name; \
		mkdir -p build/fuzz/$$name.corpus; \
		build/fuzz/$$name -max_total_time=$(SECONDS) -artifact_prefix=build/fuzz/ \
			build/fuzz/$$name.corpus tests/passes tests/bundles; \
	done

bench: package $(APPLICATIONS) $(VENV)/demo.installed $(if $(HAS_DRIVER),$(NVRTC))
	@for peer in $(PEERS); do $(PIP_INSTALL) --upgrade $$peer || echo "Going on without $$peer."; done
	$(WITH_NVRTC) PYTHONPATH=$(APPLICATIONS) $(VENV)/bin/python -m benchmarks $(DEVICE_FLAG) $(ARGS)

lint: lint-python lint-format lint-c

lint-python: $(VENV)/lint.installed
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy --strict

lint-format: $(VENV)/lint.installed
	@$(INSTALL_PACKAGES) clang-format
	$(SOURCES) -name '*.[ch]' | xargs clang-format --dry-run --Werror
	$(VENV)/bin/ruff format --check

lint-c: test-packages
	@$(INSTALL_PACKAGES) clang-tidy
	cmake -S . -B build/lint -G Ninja -DCMAKE_BUILD_TYPE=Debug -DADJIT_BUILD_TESTS=ON
	$(SOURCES) -name '*.c' | xargs -P $(JOBS) -n 4 clang-tidy -p build/lint --quiet

# KERNELS names a cache that these may start from, instead of an empty one.
sanitize: SANITIZERS := address,undefined
sanitize-threads: SANITIZERS := thread
sanitize-threads: BUILD_ONLY := --target test_cache test_pool test_threads
sanitize-threads: TEST_ONLY := --tests-regex '^test_(cache|pool|threads)($$|\.)'
sanitize sanitize-threads: test-packages $(VENV)/created $(NVRTC)
	cmake -S . -B build/$@ -G Ninja -DCMAKE_BUILD_TYPE=Debug -DADJIT_BUILD_TESTS=ON \
		-DADJIT_SANITIZE=$(SANITIZERS) -DADJIT_TEST_CACHE=$(abspath $(KERNELS)) $(CMAKE_ARGS)
	cmake --build build/$@ $(BUILD_ONLY)
	$(CTEST) build/$@ $(TEST_ONLY) $(ARGS)

sanitize-gpu: c-tests package $(VENV)/test.installed $(NVRTC)
	$(WITH_NVRTC) JOBS=$(JOBS) sh tests/matrix/cuda.sh $(BUILD) $(VENV)/bin/python $(ARGS)

library: system-packages
	cmake -S . -B $(BUILD) -G Ninja $(CMAKE_ARGS)
	cmake --build $(BUILD) --target adjit adjit_command

package: library $(VENV)/created
	rm -rf "$(SITE_PACKAGES)/adjit"
	cmake --install $(BUILD) --component python --prefix "$(SITE_PACKAGES)" >/dev/null
	install $(BUILD)/bin/adjit $(VENV)/bin

wheel: $(WHEEL_TOOLS)/installed
	rm -rf dist
	sh tools/build_wheel.sh $(abspath $(WHEEL_TOOLS))/bin/python dist

# These stay out of .venv, where the tests of a missing compiler would find Zig's.
$(WHEEL_TOOLS)/installed: pyproject.toml $(VENV)/created
	$(PYTHON) -m venv --without-pip $(WHEEL_TOOLS)
	$(VENV)/bin/python -m pip --python $(WHEEL_TOOLS)/bin/python install --quiet --no-compile --group wheel
	touch $@

docs: $(VENV)/docs.installed
	$(VENV)/bin/python tools/gather_site.py
	$(VENV)/bin/zensical build --clean --strict

system-packages:
	@$(INSTALL_PACKAGES) build-essential clang cmake ninja-build python3-venv

test-packages: system-packages
	@$(INSTALL_PACKAGES) git libcmocka-dev lld openmpi-bin pkg-config

# Dependency groups came with pip 25.1.
$(VENV)/created: | system-packages
	$(PYTHON) -m venv $(VENV)
	$(PIP_INSTALL) 'pip>=25.1'
	touch $@

# Code from NVRTC 12 runs on the drivers of both CUDA 12 and 13.
$(VENV)/nvrtc.installed: $(VENV)/created
	$(PIP_INSTALL) nvidia-cuda-nvrtc-cu12
	touch $@

$(VENV)/%.installed: pyproject.toml $(VENV)/created
	$(PIP_INSTALL) --group $*
	touch $@

clean:
	rm -rf build dist
