PYTHON ?= python3
BIN := .venv/bin
# The tests start closeranks a hundred times, and would else compile it for each.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check bench manifests messages

demo: .venv/installed
	$(BIN)/closeranks demo

test: check
	$(BIN)/closeranks test policies
	$(BIN)/pytest -n 4 --dist loadfile

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/pgo/installed
	.venv/pgo/bin/python -m benchmarks

manifests: .venv/installed
	$(BIN)/closeranks crds >deploy/chart/files/crds.yaml
	$(BIN)/closeranks schema | tee policies/schema.json >deploy/chart/files/policy-schema.json
	sh deploy/render.sh

messages: .venv/installed
	$(BIN)/python -m tests.messages

# The image's Python is built with PGO, as conda-forge's is. One without takes a sixth longer.
.venv/pgo/installed: pyproject.toml constraints.txt
	micromamba create --yes --quiet --override-channels --channel conda-forge \
		--prefix "$(CURDIR)/$(@D)" python=3.11 pip
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
