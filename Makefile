PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV := .venv/.installed-dev

.PHONY: demo test sandbox lint generate bench

## Start the webhook over TLS and send the examples through it.
demo: $(INSTALLED)
	@$(BIN)/python -m sandbox.demo

## All tests. Those that need a cluster skip, saying what to install, if its programs cannot be had.
test: $(DEV)
	$(BIN)/pytest

## A real API server with the webhook registered, to try with kubectl.
sandbox: $(INSTALLED)
	@$(BIN)/python -m sandbox

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.generate --check

## The built-in schemas and the policy catalogue.
generate: $(DEV)
	$(BIN)/python -m scripts.generate

## Every comparison in docs/performance.md, or those named: make bench ONLY="cel check"
bench: $(DEV)
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("traingate needs Python 3.11 or later; try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(DEV): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(INSTALLED)
