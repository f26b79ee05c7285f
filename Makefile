PYTHON ?= python3
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # packages are compiled as they are first imported, and that must be kept
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

# Each target installs what it needs, once. `.venv/.for-NAME` is the mark that the extras in EXTRAS_NAME are there.
FEATURES := mlx,lab,hf,gguf,onnx,serve,sweep,cluster,track,compiler
# An NVIDIA card gets JAX's plug-in: CUDA 13 from driver 580 and Turing on, and otherwise 12. Colab has its own.
CARD := $(if $(COLAB_RELEASE_TAG),,$(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2> /dev/null))
CUDA ?= $(shell echo '$(CARD)' | awk -F', ' '$$1 + 0 > 0 { print ($$1 + 0 >= 580 && $$2 + 0 >= 7.5) ? "cuda13" : "cuda12" }')
comma := ,
# With no card, the native kernels need a C++ compiler, and a machine without one gets it as a wheel.
ENGINE := $(or $(CUDA),$(if $(shell for each in c++ g++ clang++; do $$each --version 2> /dev/null; done; true),,compiler))
EXTRAS_train := $(if $(ENGINE),[$(ENGINE)])
EXTRAS_lab := [lab,hf,gguf,onnx,sweep$(if $(ENGINE),$(comma)$(ENGINE))]
EXTRAS_check := [notebooks,check]
EXTRAS_docs := [lab,onnx,serve,notebooks]
EXTRAS_browser := [browser]
EXTRAS_test := [$(FEATURES),notebooks,test]
EXTRAS_all := [$(FEATURES),harness,dev$(if $(CUDA),$(comma)$(CUDA))]

.PHONY: install train test test-lessons test-system test-site check sync lab docs bench torch
.PRECIOUS: .venv/.for-%

install: .venv/.for-all  ## Make .venv, with everything that development needs

.venv/.for-%: settings.ini constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "gptlab needs Python 3.11 or newer: make PYTHON=python3.11")'
	@echo "Installing gptlab$(EXTRAS_$*) into .venv."
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(if $(COLAB_RELEASE_TAG),--system-site-packages) .venv
	@$(BIN)/pip install --quiet --no-compile --disable-pip-version-check --constraint constraints.txt --editable '.$(EXTRAS_$*)'
	@touch $@

train: .venv/.for-train  ## Train a model for a minute; ARGS='--data my.txt' passes flags on
	$(BIN)/gptlab train $(ARGS)

lab: .venv/.for-lab  ## Open the playground in JupyterLab; ARGS=--no-browser passes flags on
	$(BIN)/jupyter lab $(ARGS) $(wildcard nbs/*_playground.ipynb)

test: .venv/.for-test  ## Run the package's notebooks, and the lessons without their longest runs
	$(BIN)/python tools/run_tests.py quick

test-lessons: .venv/.for-test  ## Run every cell of the course
	$(BIN)/python tools/run_tests.py lessons

test-system: torch  ## Run the how-tos and the long tests: experiments, the widget, kills, clusters, the browser
	$(BIN)/python tools/run_tests.py system

check: .venv/.for-check  ## ruff, mypy, the layers, and that gptlab/, README.md and the stored outputs match the notebooks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python tools/check_sync.py

sync: .venv/.for-all  ## After editing: format, export and re-run the changed notebooks, or those in NB
	$(BIN)/python tools/refresh.py $(NB)

docs: .venv/.for-docs  ## Build the site into _docs/, and check its links; needs Quarto
	$(BIN)/python tools/build_site.py

test-site: docs .venv/.for-browser  ## Open the built site in Chromium: a phone's width, the dark theme and the search
	$(BIN)/python tools/check_site.py

bench: torch  ## Run the benchmarks, or those in ONLY, and write their page
	$(BIN)/python benchmarks/run.py $(ONLY)

# PyTorch is only ever a yardstick: for the benchmarks, and for tests against transformers.
torch: .venv/.for-all
	$(BIN)/pip install --quiet torch==2.13.0
