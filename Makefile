PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
OUT ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: demo test test-learning lint docs bench

demo: $(VENV)/.base
	$(BIN)/cgc demo --out $(OUT)

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist worksteal

test-learning: $(VENV)/.test
	$(BIN)/pytest -m learning -s -q -o faulthandler_timeout=0

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs build/docs

bench: $(VENV)/.bench
	$(BIN)/python scripts/benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.test $(VENV)/.docs $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base
	$(INSTALL) --editable ".[$*]"
	touch $@
