PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST_PYTHON ?= 3.13
KERNEL_TEST_TOOLS := hatchling hypothesis jupyter-kernel-test nbval pandas papermill psutil pytest pytest-timeout pytest-xdist
COLAB := ipykernel==6.17.1 ipython==7.34.0 jupyter-client==7.4.9
# The extras cohere, huggingface and xai need older versions of these, so the lock gives each a ceiling, not a pin.
HELD_BACK := hf-xet huggingface-hub packaging tokenizers
# JupyterLab asks for it and does without. Its grammar adds over a second to every process that imports jsonschema.
LEFT_OUT := rfc3987-syntax

# The tests start hundreds of processes, and each would compile Kedi again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: tour test lint pytest test-colab test-oldest test-newest lab bench record check-extension lock
.PRECIOUS: $(VENV)/installed-%

## Run the tour notebook on the embedded model and print its answers.
tour: $(VENV)/installed-tour
	$(BIN)/python tools/notebooks.py show notebooks/tour.ipynb

## Run ruff, mypy, the import rules and every test.
test: $(VENV)/installed-dev
	$(MAKE) --jobs 2 lint pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

## Install into an environment with Colab's Jupyter, check that none of that changed, and run the magic's tests there.
test-colab: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/colab
	grep -v $(foreach pin,$(COLAB),-e '^$(firstword $(subst ==, ,$(pin)))==') requirements.lock > $(VENV)/colab/others.lock
	$(INSTALL_IN_COLAB) $(COLAB)
	$(INSTALL_IN_COLAB) --compile-bytecode --editable . $(KERNEL_TEST_TOOLS)
	@for pin in $(COLAB); do $(BIN)/uv pip freeze --quiet --python $(VENV)/colab | grep -x $$pin \
		|| { echo "Installing Kedi replaced $$pin"; exit 1; }; done
	$(VENV)/colab/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -k "python3 or test_processes" tests/kernel

INSTALL_IN_COLAB = $(BIN)/uv pip install --quiet --python $(VENV)/colab --constraint $(VENV)/colab/others.lock

## Run the kernel's tests on the lowest versions that pyproject.toml allows, which include Colab's.
test-oldest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/oldest
	$(call test-kernel-in,$(VENV)/oldest,--resolution lowest-direct)

## Run the kernel's tests on Python 3.13, or on NEWEST_PYTHON.
test-newest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) $(VENV)/newest
	$(call test-kernel-in,$(VENV)/newest,--constraint requirements.lock)

# The tools go in second, and uv leaves alone what is installed and fits.
define test-kernel-in
	$(BIN)/uv pip install --quiet --python $(1) --compile-bytecode $(2) --editable .
	$(BIN)/uv pip install --quiet --python $(1) --compile-bytecode $(KERNEL_TEST_TOOLS)
	$(1)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile tests/kernel
endef

## Open the example notebooks in JupyterLab.
lab: $(VENV)/installed-lab
	$(BIN)/jupyter lab notebooks

## Run every benchmark beside its peers.
bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks

## Record the notebooks' cassettes and outputs again on the embedded model.
record: $(VENV)/installed-dev
	$(BIN)/python tools/notebooks.py record notebooks/*.ipynb

## Check that the JupyterLab bundle is what its source builds, and test the VS Code grammar. Needs Node.js.
check-extension: $(VENV)/installed-dev
	cd kedi_kernel/labextension && npm ci --ignore-scripts --no-audit --no-fund && npm run check
	cd editors/vscode && npm ci --ignore-scripts --no-audit --no-fund
	$(BIN)/pytest editors/vscode/test

## Resolve the dependencies again after a change to pyproject.toml.
lock: $(BIN)/uv
	sed -i.bak 's/^\([a-z-]*\)<=/\1==/' requirements.lock
	printf '%s\n' $(HELD_BACK) | $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
		--no-header --no-annotate --all-extras --overrides - --output-file requirements.lock
	sed -i.bak $(foreach name,$(HELD_BACK),-e 's/^$(name)==/$(name)<=/') requirements.lock && rm requirements.lock.bak

$(VENV)/installed-%: pyproject.toml requirements.lock | $(BIN)/uv
	echo $(LEFT_OUT) | $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint requirements.lock --excludes - --editable ".[$*]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Kedi needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
