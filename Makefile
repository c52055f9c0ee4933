PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: tour test lab bench record check-extension lock
.PRECIOUS: $(VENV)/installed-%

## Run the tour notebook on the embedded model and print its answers.
tour: $(VENV)/installed-tour
	$(BIN)/python tools/notebooks.py show notebooks/tour.ipynb

## Run ruff, mypy and every test.
test: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

## Open the example notebooks in JupyterLab.
lab: $(VENV)/installed-lab
	$(BIN)/jupyter lab notebooks

## Run every benchmark beside its peers.
bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks

## Record the notebooks' cassettes and outputs again on the embedded model.
record: $(VENV)/installed-dev
	$(BIN)/python tools/notebooks.py record notebooks/*.ipynb

## Check that the committed JupyterLab bundle is what its source builds. Needs Node.js.
check-extension:
	cd kedi_kernel/labextension && npm ci --ignore-scripts --no-audit --no-fund && npm run check

## Resolve the dependencies again after a change to pyproject.toml.
lock: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra dev --extra bench --extra lab --output-file requirements.lock

$(VENV)/installed-%: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock --editable ".[$*]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Kedi needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
