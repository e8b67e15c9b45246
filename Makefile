PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint model

demo: .venv/installed
	@$(BIN)/goalseg segment data/sample.log

test: .venv/installed .venv/dev-installed
	$(BIN)/pytest $(PYTEST_OPTIONS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/installed .venv/dev-installed
	$(BIN)/python -m experiments model

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed
