PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
EXTRAS := mlx,lab,hf,sweep,cluster,track,dev
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: install train test test-system check sync lab docs bench torch

install: $(READY)  ## Make .venv, with everything that the tests need

$(READY): settings.ini constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "gptlab needs Python 3.11 or newer: make PYTHON=python3.11")'
	@echo "Installing gptlab and its tools into .venv. The first time, this takes a few minutes."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

train: $(READY)  ## Train for a minute; ARGS='--data my.txt' passes flags on
	$(BIN)/gptlab train $(ARGS)

test: $(READY)  ## Run the numbered notebooks
	$(BIN)/python tools/run_tests.py course

test-system: torch  ## Run the how-tos and the long tests: kills, clusters, the browser
	$(BIN)/python tools/run_tests.py system

check: $(READY)  ## ruff, mypy, and that gptlab/ and README.md match the notebooks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tools/check_sync.py

sync: $(READY)  ## After editing: format, export and re-run the changed notebooks, or those in NB
	$(BIN)/python tools/refresh.py $(NB)

lab: $(READY)  ## Open the playground in JupyterLab; ARGS=--no-browser passes flags on
	$(BIN)/jupyter lab $(ARGS) $(wildcard nbs/*_playground.ipynb)

docs: $(READY)  ## Build the site into _docs/, and check its links; needs Quarto
	$(BIN)/python tools/build_site.py

bench: torch  ## Run the benchmarks, or those in ONLY, and write their page
	$(BIN)/python benchmarks/run.py $(ONLY)

# PyTorch is only ever a yardstick: for the benchmarks, and for tests against transformers.
torch: $(READY)
	$(BIN)/pip install --quiet torch==2.13.0
