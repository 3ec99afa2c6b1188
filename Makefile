# Each target installs what it needs into .venv, and `lint` into node_modules too.
PYTHON ?= python3
BIN := .venv/bin
# Speech needs onnxruntime, whose tested version has no build for Python 3.15.
VOICE = $(shell $(BIN)/python -c 'import sys; print(",voice" * (sys.version_info < (3, 15)))')
EXTRAS = dev,canvas,acp,mcp,openai,otel,workers$(VOICE)
TOO_OLD := orq needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13

.PHONY: demo test lint soak bench

demo: .venv/.core
	$(BIN)/orq demo

test: .venv/.all
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/.all node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome check --error-on-warnings
	$(BIN)/python tests/support/typescript.py
	node_modules/.bin/tsc

soak: .venv/.all
	$(BIN)/python benchmarks/soak.py $(ARGS)

bench: .venv/.all
	$(BIN)/python benchmarks/all.py $(ARGS)

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts

# pip comes last, so a .venv that a failure left half made is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("$(TOO_OLD)")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/.all: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$(EXTRAS)]'
	touch $@ .venv/.core
