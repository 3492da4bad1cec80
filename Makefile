# Each target sets up what it needs in .venv. ARGS goes to the program: make demo ARGS="--port 8080"
PYTHON ?= python3
BIN := .venv/bin
# As constraints, the lock pins versions without making the demo wait for the test tools.
INSTALL := $(BIN)/python -m pip install --constraint requirements.lock --editable

.PHONY: help demo test lint format lock

help:
	@echo "make demo    train on a small synthetic shop and serve it"
	@echo "make test    run the tests"
	@echo "make lint    check style, types and the direction of imports"
	@echo "make format  fix what ruff can"
	@echo "make lock    update requirements.lock after changing pyproject.toml"

demo: .venv/installed
	$(BIN)/idfree demo $(ARGS)

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# A CUDA build of torch pins its own NVIDIA libraries, and a CPU build has no use for them.
lock: $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock pyproject.toml $(ARGS)
	sed -i.old -E '/^(nvidia-|cuda-|triton=)/d' requirements.lock && rm requirements.lock.old

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("idfree needs Python 3.11 or newer: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/installed
