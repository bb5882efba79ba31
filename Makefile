PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint docs stress train test-clients

demo: .venv/installed
	@$(BIN)/python examples/demo.py

test: .venv/installed-dev
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m tests.support.models
	$(BIN)/pytest -q -n auto --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/installed-dev
	$(BIN)/python docs/generate.py

stress: .venv/installed-dev
	$(BIN)/python -m tests.support.kill_test

test-clients: .venv/installed-dev
	tests/real_clients/run.sh

train: .venv/installed
	$(BIN)/pip install --quiet --editable '.[train]'
	$(BIN)/python -m training $(DATA)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@
