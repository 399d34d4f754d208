PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

export ORT_DISABLE_TELEMETRY := 1

.PHONY: suite test lint install

## The main job. Pass its options in ARGS, as in: make suite ARGS="--target ort"
suite: install
	$(BIN)/pytest suite/ -q $(ARGS)

test: install
	$(BIN)/pytest tests -q -n auto --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -q suite reference_impl cases dashboard
	touch $@
