PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV := .venv/.installed-dev
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
# Tests in one file share its servers, and some build on those before them, so a file stays in one process.
JOBS ?= auto
PYTEST = $(BIN)/pytest --numprocesses $(JOBS) --dist loadfile
UV := build/uv/bin/uv

# The locked releases have no wheels for later Pythons, so there pip chooses within the ranges of pyproject.toml.
LOCKED ?= $(shell $(BIN)/python -c 'import sys; print("yes" if sys.version_info < (3, 15) else "no")')

.PHONY: demo quick test sandbox launches lint generate bench lock

## Start the webhook over TLS and send the examples through it.
demo: $(INSTALLED)
	@$(BIN)/python -m sandbox.demo

## The tests that need no cluster and no package index.
quick: $(DEV)
	$(PYTEST) --ignore tests/cluster --ignore tests/controllers --ignore tests/node --ignore tests/test_installation.py

## All tests. Those that need a cluster skip, saying what to install, if its programs cannot be had.
test: $(DEV)
	$(PYTEST)

## A real API server with the webhook registered, to try with kubectl. As root, NODE=1 adds a node that runs Jobs.
sandbox: $(if $(NODE),$(DEV),$(INSTALLED))
	@$(BIN)/python -m sandbox $(if $(NODE),--node)

## As root: sound and broken jobs on a real node, with torchrun and Open MPI. It renews their recorded outcomes.
launches: $(DEV)
	$(BIN)/python -m tests.node.launches $(ONLY)
	$(BIN)/pytest tests/launch/test_recorded.py

lint: $(DEV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.generate --check

## The built-in schemas, the generated pages of docs/reference, and the chart's CRDs, kinds and rights.
generate: $(DEV)
	$(BIN)/python -m scripts.generate

## Every comparison in docs/performance.md, or those named: make bench ONLY="cel check"
bench: $(DEV)
	$(BIN)/python -m benchmarks $(ONLY)

## The lock files. Versions stay as they are where they can, unless: make lock UPGRADE=--upgrade
lock: COMPILE = $(UV) pip compile --quiet --universal --python-version 3.11 --only-binary :all: --generate-hashes \
	--custom-compile-command 'make lock' $(UPGRADE)
lock: $(UV)
	$(COMPILE) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) requirements/build.in -c requirements/runtime.txt -o requirements/build.txt
	$(COMPILE) pyproject.toml --extra dev -c requirements/runtime.txt -c requirements/build.txt -o requirements/dev.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("traingate needs Python 3.11 or later; try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

# Takes the name of a lock file, and the project with the extras that the file covers.
install = $(if $(filter yes,$(LOCKED)),$(install_locked),$(PIP) --prefer-binary --editable '$(2)')
define install_locked
$(PIP) --only-binary :all: --require-hashes -r requirements/build.txt -r requirements/$(1).txt \
	|| { echo 'If a locked release has no wheel for this machine, add LOCKED=no to the command.' >&2; exit 1; }
$(PIP) --no-index --no-build-isolation --editable '$(2)' \
	|| { echo 'If the dependencies in pyproject.toml have changed, run: make lock' >&2; exit 1; }
endef

# An install generates the CEL parser's tables and the built-in expressions' syntax trees, which depend on these.
PREBUILT_FROM := hatch_build.py $(addprefix webhook/cel/,kubernetes.lark parser.py prebuilt.py syntax.py) \
	$(wildcard policies/*/policy.yaml webhook/kinds/descriptions/*/*.yaml) webhook/crds/schemas.json

$(INSTALLED): pyproject.toml requirements/build.txt requirements/runtime.txt $(PREBUILT_FROM) | $(BIN)/pip
	@echo 'Installing traingate into .venv'
	@$(call install,runtime,.)
	@touch $@

$(DEV): pyproject.toml requirements/build.txt requirements/dev.txt $(PREBUILT_FROM) | $(BIN)/pip
	@echo 'Installing traingate and its test tools into .venv'
	@$(call install,dev,.[dev])
	@touch $@ $(INSTALLED)

$(UV):
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --disable-pip-version-check uv
