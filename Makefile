PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test check install

run: install
	$(BIN)/tutti run experiments.yaml

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[demo,dev]'
	touch $@
