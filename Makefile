VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
TOOLS := $(abspath $(VENV))/tools

export ORT_DISABLE_TELEMETRY := 1
ifneq ($(OS),Windows_NT)
export PATH := $(PATH):$(TOOLS)/bin
endif

.PHONY: suite nightly test test-nightly lint lint-workflows install tools

## The main job. Pass its options in ARGS, as in: make suite ARGS="--target ort"
suite: install
	$(BIN)/pytest suite/ -q $(ARGS)

nightly: install
	$(BIN)/gpuconform nightly $(ARGS)

test: install
	$(BIN)/pytest tests -q -n auto --dist loadfile -m "not nightly" $(ARGS)

## The tests that take longest: whole shards, mutants, fuzzing, benchmarks and real sizes.
test-nightly: install
	$(BIN)/pytest tests -q -n auto --dist loadfile -m nightly $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lint-workflows: tools
	$(TOOLS)/bin/actionlint .github/workflows/*.yml
	$(TOOLS)/bin/shellcheck .ci/run .ci/installed

## From conda-forge, on Linux: the workflows' linters, and the S3 server without which `make test` skips its tests.
tools: $(TOOLS)/.installed

$(TOOLS)/.installed: .ci/install_tools.py | install
	$(BIN)/python .ci/install_tools.py $(TOOLS)
	touch $@

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q suite reference_impl cases dashboard
	touch $@
