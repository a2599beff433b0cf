# Every target sets up what it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= auto
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --disable-pip-version-check
NPM := $(shell command -v npm)
PYTEST := $(BIN)/python -m pytest -n $(JOBS) --maxprocesses 8 --dist worksteal
INSTALL_INPUTS := pyproject.toml hatch_build.py labextension/package-lock.json \
	$(wildcard labextension/src/* labextension/schema/* labextension/style/*)

.PHONY: lab test lint lint-python lint-extension test-pocl test-install docs format setup tools

## Open JupyterLab on a copy of the examples. To edit them in place: make lab ARGS=examples
lab: setup
	$(BIN)/xfbench lab $(ARGS)

## Run the linters, the type checkers and all tests.
test: tools
	$(MAKE) --no-print-directory -j2 lint
	$(PYTEST) $(ARGS)

lint: lint-python lint-extension

lint-python: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

lint-extension: $(VENV)/.dev
ifeq ($(NPM),)
	@echo "The extension is not checked: that needs Node.js 20.19 or later."
else
	cd labextension && { test -d node_modules || npm ci --ignore-scripts --no-audit --no-fund; }
	cd labextension && npm run --silent typecheck && npm run --silent lint
endif

## Run the device tests again on PoCL, which must be installed.
test-pocl: $(VENV)/.dev
	XFBENCH_DEVICE=pocl $(PYTEST) -m both_drivers $(ARGS)

## Install with pip and uv beside the oldest dependencies, and use the result. EVERY_WAY=1 tries more.
test-install: $(VENV)/.dev
	scripts/check-install $(BIN)

## Write docs/transformations.md from the docstrings.
docs: setup
	$(BIN)/python scripts/transformations_page.py

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	cd labextension && npm run --silent format

setup: $(VENV)/.installed

tools: $(VENV)/.dev
	scripts/system-packages browser $(BIN)/python

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "xfbench needs Python 3.11 or later: make PYTHON=python3.11 ..."; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: $(INSTALL_INPUTS) | $(BIN)/python
	$(INSTALL) -e ".[cpu]"
	scripts/system-packages driver $(BIN)/python
	touch $@

$(VENV)/.dev: $(INSTALL_INPUTS) | $(BIN)/python
	$(INSTALL) --quiet -e ".[cpu,cuda,dev]"
	scripts/system-packages driver $(BIN)/python
	touch $(VENV)/.installed $@
