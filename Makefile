PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmark-tools

demo: .venv/installed
	$(BIN)/stubble demo

test: .venv/installed-dev
	$(BIN)/pytest -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark-tools: .venv/installed
	$(BIN)/pip install --quiet --group benchmark

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable ".[all]" --group dev --group benchmark
	touch $@
