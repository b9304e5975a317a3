PYTHON ?= python3
WERROR ?= OFF
BIN := $(CURDIR)/.venv/bin
COMPILED := pyproject.toml CMakeLists.txt $(wildcard cpp/*/* src/gridproj/*.pyx)
MODELS := $(wildcard models/research/*.toml models/research/*/*.*)

.PHONY: demo test lint format bench dist check-dist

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

# The wheel is built from the sdist, so this tries both. auditwheel makes it Linux only.
dist: .venv/gridproj
	rm -rf build/dist dist
	$(BIN)/python -m build --outdir build/dist
	PATH="$(BIN):$$PATH" auditwheel repair --wheel-dir dist build/dist/*.whl
	cp build/dist/*.tar.gz dist
	$(BIN)/python -m build --wheel --outdir dist models/research
	$(BIN)/twine check --strict dist/*

# As a user would: an empty environment, away from the checkout.
check-dist: dist
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; cd "$$folder"; \
	$(PYTHON) -m venv env; env/bin/pip install -q $(CURDIR)/dist/gridproj-*.whl; \
	env/bin/gridproj demo; test -s gridproj-demo.png

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=23.1"

.venv/gridproj: $(COMPILED) | $(BIN)/pip
	$(BIN)/pip install -q -e ".[nn,dev]" -C cmake.define.GRIDPROJ_WERROR=$(WERROR)
	touch $@

.venv/models: $(MODELS) .venv/gridproj
	$(BIN)/pip install -q --no-deps --force-reinstall ./models/research
	touch $@

.venv/bench: .venv/gridproj
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	touch $@
