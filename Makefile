PYTHON ?= python3
BIN := .venv/bin
LOWEST := build/lowest
PYTEST := pytest -n 2 --dist worksteal

# Two workers fill two cores, where BLAS's own threads would only spin.
test: export OPENBLAS_NUM_THREADS = 1

.PHONY: demo test test-slow test-lowest lint api accuracy speed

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

# Each prints the figures of its page in docs/, in about an hour on two cores.
accuracy: .venv/installed
	$(BIN)/python experiments/published.py
	$(BIN)/python experiments/reference.py
	$(BIN)/python experiments/svm_accuracy.py yeast scene enron
	$(BIN)/python experiments/choosing.py
	$(BIN)/python experiments/soft_metrics.py
	$(BIN)/python experiments/trained_centres.py
	rm -rf build/liftpnl build/robustness
	$(BIN)/mljax run experiments/robustness.toml --out build/robustness
	$(BIN)/mljax run experiments/liftpnl_test.toml --out build/liftpnl/test
	$(BIN)/mljax run experiments/liftpnl_validation.toml --out build/liftpnl/validation
	$(BIN)/python experiments/liftpnl_claims.py build/liftpnl/test build/liftpnl/validation

speed: .venv/installed
	$(BIN)/pip install --quiet --editable ".[peers]"
	$(BIN)/python experiments/speed.py
	$(BIN)/python experiments/sweeps.py
	$(BIN)/python experiments/first_run.py --data digits
	$(BIN)/python experiments/scale.py imdb tmc2007 wide --learners mlknn br llsf lift
	$(BIN)/python experiments/many_labels.py
	$(BIN)/python experiments/predicting.py --learner llsf
	$(BIN)/python experiments/predicting.py --formats csv

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
