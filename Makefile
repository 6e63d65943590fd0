PYTHON ?= python3
BIN := .venv/bin
# The tests start closeranks a hundred times, and would else compile it for each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench manifests messages

demo: .venv/installed
	$(BIN)/closeranks demo

test: check
	$(BIN)/closeranks test policies
	$(BIN)/pytest -n 3 --dist loadfile

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks

manifests: .venv/installed
	$(BIN)/closeranks crds >deploy/chart/files/crds.yaml
	$(BIN)/closeranks schema | tee policies/schema.json >deploy/chart/files/policy-schema.json
	sh deploy/render.sh

messages: .venv/installed
	$(BIN)/python -m tests.messages

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
