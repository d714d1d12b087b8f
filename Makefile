PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-large lint check-wheel check-git check-lowest test-lowest benchmark

demo: .venv/installed
	$(BIN)/python examples/perfect_separation.py

test: .venv/installed
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile

# Parquet data of four times the cluster's memory.
test-large: .venv/installed
	CONVCLF_OVERFLOW=4 $(BIN)/python -m pytest -q tests/test_dask_cluster.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Each installs the package afresh outside the checkout; .ci/install says what it checks.
check-wheel check-git check-lowest: check-%: .venv/installed
	.ci/install $*

test-lowest: .venv/installed
	.ci/install suite $(ARGS)

# The two variables pin OpenBLAS to an older kernel, which would slow every contender.
benchmark: .venv/installed
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
