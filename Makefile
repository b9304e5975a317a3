PYTHON ?= python3
WERROR ?= OFF
SIMD ?= generic
MINUTES ?= 10
OLDEST ?= python3.10
NEWEST ?= python3.14
BIN := $(CURDIR)/.venv/bin
COMPILED := pyproject.toml CMakeLists.txt $(wildcard cpp/*/* src/gridproj/*.pyx models/*/*.* models/*/*/recipe.toml)
MODELS := $(wildcard models/research/*.toml models/research/*/*.*)

.PHONY: demo test lint format bench gpu sanitize races fuzz versions oldest newest dist check-dist

demo: .venv/models
	$(BIN)/gridproj demo --force

test: lint .venv/models
	$(BIN)/pytest -q

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror cpp/*/*

format: .venv/dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i cpp/*/*

bench: .venv/bench .venv/models
	$(BIN)/pytest benchmarks $(if $(ONLY),-k "$(ONLY)")

gpu: .venv/bench .venv/models
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA device'"
	$(BIN)/pytest -q -k cuda
	$(BIN)/pytest benchmarks/bench_device.py

# Python itself is not instrumented, so each sanitizer's runtime is preloaded. Linux only.
preload = LD_PRELOAD="$$($(CXX) -print-file-name=lib$(1).so) $$($(CXX) -print-file-name=libstdc++.so)" GRIDPROJ_SIMD=$(SIMD)
ASAN = $(call preload,asan) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 build/asan-$(SIMD)/bin/python
TSAN = $(call preload,tsan) TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 build/tsan-$(SIMD)/bin/python
ASAN_CHECKS := address,undefined
CORE_TESTS := $(addprefix tests/test_,$(addsuffix .py,delaunay stages pixels projection compact voxels superpoints text_files fuzz))

sanitize: build/asan-$(SIMD)/built
	$(ASAN) -m pytest -qs -k "not command and not recipes" $(CORE_TESTS)

races: build/tsan-$(SIMD)/built
	$(TSAN) -m pytest -qs -k "threads or failing_task" tests/test_processes.py

fuzz: build/asan-$(SIMD)/built
	$(ASAN) tests/fuzz.py $(MINUTES)

# An environment with a sanitized gridproj, that borrows all else from the main one.
PACKAGES = -c "import sysconfig; print(sysconfig.get_path('purelib'))"
build/%/built: $(COMPILED) $(shell find src -name "*.py") .venv/dev
	$(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/python $(PACKAGES) > $$($(@D)/bin/python $(PACKAGES))/main.pth
	$(BIN)/pip install -q --no-deps --upgrade --target $$($(@D)/bin/python $(PACKAGES)) . \
	  -C install.strip=false -C cmake.define.GRIDPROJ_SIMD=$(SIMD) \
	  -C cmake.define.GRIDPROJ_SANITIZE=$(if $(findstring asan,$*),$(ASAN_CHECKS),thread)
	touch $@

# The lowest versions that pyproject.toml allows on the oldest Python, and the latest on the newest.
versions: oldest newest
oldest: UV_OPTIONS = --resolution lowest-direct
oldest newest: | $(BIN)/pip
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(if $(filter oldest,$@),$(OLDEST),$(NEWEST)) build/$@
	$(BIN)/uv pip install -q --python build/$@ $(UV_OPTIONS) ".[nn]"
	$(BIN)/uv pip install -q --python build/$@ "gridproj[test]" ./models/research
	build/$@/bin/pytest -q tests

# The wheel is built from the sdist, so this tries both. auditwheel makes it Linux only.
dist: .venv/dev
	rm -rf build/dist dist
	$(BIN)/python -m build --outdir build/dist
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist
	$(BIN)/python -m build --wheel --outdir dist models/research
	$(BIN)/twine check --strict dist/*

# As a user would: an empty environment with no torch, away from the checkout.
check-dist: dist
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; cd "$$folder"; \
	$(PYTHON) -m venv env; env/bin/pip install -q --no-compile $(CURDIR)/dist/*.whl; \
	env/bin/python $(CURDIR)/tests/from_the_wheels.py; du -sm env

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=23.1"

.venv/gridproj: $(COMPILED) | $(BIN)/pip
	$(BIN)/pip install -q --no-compile -e . -C cmake.define.GRIDPROJ_WERROR=$(WERROR)
	touch $@

# The name finds the gridproj that is installed already, so nothing is compiled again.
.venv/dev: .venv/gridproj
	$(BIN)/pip install -q --no-compile "gridproj[dev]"
	touch $@

.venv/models: $(MODELS) .venv/gridproj
	$(BIN)/pip install -q --no-deps --force-reinstall ./models/research
	touch $@

.venv/bench: .venv/dev
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	touch $@
