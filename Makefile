PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
PYTEST := pytest -n 2 --dist worksteal

# Two workers fill two cores, where BLAS's own threads would only spin.
test: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-slow test-lowest lint api

demo: .venv/installed
	$(BIN)/mljax compare

test: .venv/installed
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: .venv/installed
	$(BIN)/$(PYTEST) -m slow

# All the tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[test]"
	$(LOWEST)/bin/$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

api: .venv/installed
	$(BIN)/python docs/make_api.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
