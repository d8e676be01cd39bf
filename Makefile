PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test test-slow lint bench install

run: $(READY)
	$(BIN)/scenebench run

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: $(READY)
	$(BIN)/python benchmarks/run.py $(ONLY)

install: $(READY)

$(READY): envs/requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --requirement envs/requirements.txt
	$(BIN)/pip install --no-deps --no-build-isolation --editable .
	touch $@
