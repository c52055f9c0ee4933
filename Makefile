PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST_PYTHON ?= 3.13
WORKERS ?= 4
KERNEL_TEST_TOOLS := hatchling hypothesis jupyter-kernel-test nbval opentelemetry-sdk pandas papermill psutil pytest \
	pydantic-monty pytest-timeout pytest-xdist
COLAB := ipykernel==6.17.1 ipython==7.34.0 jupyter-client==7.4.9
# The extras cohere, huggingface and xai need older versions of these, so the lock gives each a ceiling, not a pin.
HELD_BACK := hf-xet huggingface-hub packaging tokenizers
# JupyterLab asks for it and does without. Its grammar adds over a second to every process that imports jsonschema.
LEFT_OUT := rfc3987-syntax
node-modules-of = $(addsuffix /node_modules/.package-lock.json,$(1))
IN_PARALLEL = --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
QUICK := analysis calls model reports runtime store syntax adapters/test_http_adapters.py agents/test_tools.py \
	tables/test_tables.py test_dependencies.py test_layers.py
# These start a kernel for each way in which a provider fails, and read the same on any version.
ANY_VERSION := not test_a_failed_call_is_a_short_located_error
# The environments for other versions are kept for as long as this stays the same.
INPUTS := $(firstword $(shell echo $(COLAB) $(KERNEL_TEST_TOOLS) $(NEWEST_PYTHON) | cat - pyproject.toml requirements.lock | cksum))

# The tests start hundreds of processes, and each would compile Kedi again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: tour test lint pytest quick faults test-commands test-colab test-oldest test-newest docs lab bench record check-extension lock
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
	$(BIN)/pytest $(IN_PARALLEL)

## Run the tests of the language, the calls and the store, in about a minute.
quick: WORKERS = 2
quick: $(VENV)/installed-dev
	$(BIN)/pytest $(IN_PARALLEL) $(addprefix tests/,$(QUICK))

## Run the long checks of docs/faults.md. CHECK=NAME runs one, and SIZE=0.01 a hundredth of each.
faults: $(VENV)/installed-dev
	$(BIN)/python -m tests.faults $(CHECK) $(if $(SIZE),--size $(SIZE)) $(if $(SEED),--seed $(SEED))

## Run the manual's commands that install, build or measure. Needs Node.js, Neovim and code-server.
test-commands: WORKERS = 2
test-commands: $(VENV)/installed-dev $(VENV)/installed-bench $(VENV)/left-out $(call node-modules-of,editors/vscode)
	$(BIN)/pytest --numprocesses $(WORKERS) --maxschedchunk 1 tests/commands/slow_examples.py

# The manual's installs are tried with no index, and would ask for it.
$(VENV)/left-out: requirements.lock | $(BIN)/uv
	$(BIN)/python -m pip download --quiet --no-deps --constraint requirements.lock --dest $@ $(LEFT_OUT)
	@touch $@

## Install into an environment with Colab's Jupyter, check that none of that changed, and label a table there.
test-colab: $(VENV)/colab/made-$(INPUTS)
	grep -v $(foreach pin,$(COLAB),-e '^$(firstword $(subst ==, ,$(pin)))==') requirements.lock > $(VENV)/colab/others.lock
	$(call install-in,colab) --constraint $(VENV)/colab/others.lock $(COLAB)
	$(call install-in,colab) --constraint $(VENV)/colab/others.lock --editable . $(KERNEL_TEST_TOOLS)
	$(call check-colab-pins-in,colab)
	$(VENV)/colab/bin/pytest -k python3 tests/kernel/test_processes.py

## Run the kernel's tests on the lowest versions that pyproject.toml allows, which include Colab's.
test-oldest: $(VENV)/oldest/made-$(INPUTS)
	$(call install-in,oldest) --resolution lowest-direct --editable .
	$(call install-in,oldest) $(KERNEL_TEST_TOOLS)
	$(call check-colab-pins-in,oldest)
	$(call test-kernel-in,oldest) -k "$(ANY_VERSION) and not test_limits"

## Run the kernel's tests on Python 3.13, or on NEWEST_PYTHON.
test-newest: $(VENV)/newest/made-$(INPUTS)
	$(call install-in,newest) --constraint requirements.lock --editable . $(KERNEL_TEST_TOOLS)
	$(call test-kernel-in,newest) -k "$(ANY_VERSION) and not test_nbval"

test-oldest test-newest: WORKERS = 2
install-in = $(BIN)/uv pip install --quiet --python $(VENV)/$(1)
test-kernel-in = $(VENV)/$(1)/bin/pytest $(IN_PARALLEL) tests/kernel
check-colab-pins-in = @for pin in $(COLAB); do $(BIN)/uv pip freeze --quiet --python $(VENV)/$(1) | grep -x $$pin \
	|| { echo "Installing Kedi replaced $$pin"; exit 1; }; done

$(VENV)/colab/made-$(INPUTS) $(VENV)/oldest/made-$(INPUTS) $(VENV)/newest/made-$(INPUTS): | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(if $(filter newest,$(notdir $(@D))),$(NEWEST_PYTHON),$(BIN)/python) $(@D)
	@touch $@

## Build the manual as a site in site/. A broken link or anchor fails the build.
docs: $(VENV)/installed-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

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
check-extension: $(VENV)/installed-dev $(call node-modules-of,kedi_kernel/labextension editors/vscode)
	cd kedi_kernel/labextension && npm run check
	$(BIN)/pytest editors/vscode/test

%/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --ignore-scripts --no-audit --no-fund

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
