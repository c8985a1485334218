PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test format gpu-check

demo: .venv/.installed
	$(BIN)/camoseg demo

test: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/pytest -n logical --maxprocesses 4 --dist worksteal

format: .venv/.installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

# Installs nothing, so that it also runs offline, in a machine's own environment.
gpu-check:
	PYTHONPATH=src $(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu_check.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/.installed
