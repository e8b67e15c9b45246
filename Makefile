PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint model docs

demo: .venv/installed
	@$(BIN)/goalseg segment data/sample.log
	@$(BIN)/goalseg report data/sample.log -o report.html

test: .venv/installed .venv/dev-installed
	$(BIN)/pytest $(PYTEST_OPTIONS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/installed .venv/dev-installed
	$(BIN)/python -m experiments model

docs: .venv/dev-installed
	GOALSEG_WRITE_DOCS=1 $(BIN)/pytest -q tests/test_docs.py -k reference

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/installed
