# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev,canvas,voice,acp,mcp,otel,workers

.PHONY: demo test lint soak bench

demo: .venv/.core
	$(BIN)/orq demo

test: .venv/.all
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.all
	$(BIN)/python benchmarks/soak.py $(ARGS)

bench: .venv/.all
	$(BIN)/python benchmarks/all.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$(EXTRAS)]'
	touch $@ .venv/.core
