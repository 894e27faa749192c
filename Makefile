PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench docs

demo: $(VENV)/.base
	$(BIN)/closefit fit line examples/pearson.csv
	mkdir -p demo
	$(BIN)/closefit pca examples/penguins.csv --scale --report demo/report.html

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadgroup

# ROWS picks rows by a word of their title: make bench ROWS=sparse
bench: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks $(ROWS)

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
