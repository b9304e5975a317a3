PYTHON ?= python3
WERROR ?= OFF
SIMD ?= generic
MINUTES ?= 10
BIN := $(CURDIR)/.venv/bin
COMPILED := pyproject.toml CMakeLists.txt $(wildcard cpp/*/* src/gridproj/*.pyx models/*/*.* models/*/*/recipe.toml)
MODELS := $(wildcard models/research/*.toml models/research/*/*.*)

.PHONY: demo test lint format bench gpu sanitize races fuzz dist check-dist

demo: .venv/gridproj .venv/models
	$(BIN)/gridproj demo --force

test: lint .venv/models
	$(BIN)/pytest -q

lint: .venv/gridproj
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror cpp/*/*

format: .venv/gridproj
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
build/%/built: $(COMPILED) $(shell find src -name "*.py") .venv/gridproj
	$(PYTHON) -m venv --without-pip $(@D)
	$(BIN)/python $(PACKAGES) > $$($(@D)/bin/python $(PACKAGES))/main.pth
	$(BIN)/pip install -q --no-deps --upgrade --target $$($(@D)/bin/python $(PACKAGES)) . \
	  -C install.strip=false -C cmake.define.GRIDPROJ_SIMD=$(SIMD) \
	  -C cmake.define.GRIDPROJ_SANITIZE=$(if $(findstring asan,$*),$(ASAN_CHECKS),thread)
	touch $@

# The wheel is built from the sdist, so this tries both. auditwheel makes it Linux only.
dist: .venv/gridproj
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
	$(BIN)/pip install -q --no-compile -e ".[nn,dev]" -C cmake.define.GRIDPROJ_WERROR=$(WERROR)
	touch $@

.venv/models: $(MODELS) .venv/gridproj
	$(BIN)/pip install -q --no-deps --force-reinstall ./models/research
	touch $@

.venv/bench: .venv/gridproj
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	touch $@
