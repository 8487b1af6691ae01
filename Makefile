# Thin calls of `drm-prep` and `drm`, which hold the defaults. drm_tf/usage.py lists the variables.

SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
COMMA := ,
ADDONS := .venv-addons
PEER := .venv-peer
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep GPU)
# The stamp differs, so that an install made without a card gains CUDA once there is one.
INSTALLED := $(VENV)/.installed$(if $(HAS_GPU),-gpu)

# Users' values travel through the environment unexpanded, so no character in them is special.
TYPED := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))
$(foreach name,$(filter-out FLAGS PYTHON VENV BIN,$(TYPED)), \
    $(eval override $(name) := $$(value $(name)))$(eval export $(name)))
export DRM_TYPED := $(sort $(TYPED))
export DRM_GOALS := $(MAKECMDGOALS)
export DRM_TARGET = $@
WITH_VARIABLES := $(BIN)/python -m drm_tf.cli.make
DRM := $(WITH_VARIABLES) $(BIN)/drm
DRM_PREP := $(WITH_VARIABLES) $(BIN)/drm-prep

.DEFAULT_GOAL := help
.PHONY: help ready install demo tfrecords mask-frames inspect train teach tensorboard evaluate compare \
        tables export predict agree summarize watch overlay check-gpu bench lint test \
        test-addons test-wheel
.SILENT:

help: ## List the targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile
	echo "Most need DATASET=: a built-in data set such as pev, or any name for your own video."
	echo "RECORDS=, RUN= and EXPORT= replace data/records/NAME, runs/NAME and exports/NAME."
	echo "FLAGS= passes further flags, and FLAGS=--help lists them."

ready: $(INSTALLED)
	$(WITH_VARIABLES)

install: ready ## Install into .venv, with CUDA if there is a GPU (other targets do this too)

$(INSTALLED): setup.py constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
	    { echo "drm-tf needs Python 3.11, 3.12 or 3.13, and $(PYTHON) is $$($(PYTHON) -V 2>&1)." \
	        "Name another, as in: make PYTHON=python3.12 install" >&2; exit 1; }
	echo "Installing into $(VENV). This takes a few minutes, once." >&2
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt \
	    -e '.[$(if $(HAS_GPU),gpu$(COMMA))dev]' >&2
	touch $(VENV)/.installed $@

demo: ready ## Generate clips, then train, evaluate, export and predict
	$(BIN)/drm-prep build --dataset synthetic --source data/raw/demo --out data/records/demo
	$(DRM) train --dataset demo --fold 1 --preset demo
	$(BIN)/drm evaluate --dataset demo
	$(BIN)/drm export --dataset demo
	$(BIN)/python -m data_prep.demo

tfrecords: ready ## Write records: [SOURCE=dir|file] [MASKS=dir|builtin] [LISTS=dir] [SEED=0]
	$(DRM_PREP) build $(FLAGS)

mask-frames: ready ## Export the frames that need JPPNet's masks: [SOURCE=] [OUT=dir]
	$(DRM_PREP) frames $(FLAGS)

inspect: ready ## Check records, and draw a contact sheet
	$(DRM_PREP) inspect $(FLAGS)

train: ready ## Train, resume or refit: [SOURCE=dir|file] [FOLD=1|final] [PRESET=paper] [SEED=0] [GIN='a.b=1'] [FROM=run] [CACHE=dir]
	$(DRM) train $(FLAGS)

teach: ready ## Teach a model in the browser, from no labels: SOURCE=dir [FLAGS='--classes a,b']
	$(DRM) teach $(FLAGS)

tensorboard: ready ## Watch all runs, or one DATASET
	$(DRM) tensorboard $(FLAGS)

evaluate: ready ## Print a run's test scores and write its report, or score it on other video: [SOURCE=dir|file]
	$(DRM) evaluate $(FLAGS)

compare: ready ## Compare runs with the first: RUNS='runs/a runs/b'
	$(DRM) compare $(FLAGS)

tables: ready ## Train the paper's tables: [ROWS=table2,lrcn,mine.gin] [SEEDS=0,1,2] [FOLD=1,2] [PRESET=gpu]
	$(DRM) tables $(FLAGS)

export: ready ## Write a SavedModel: [FOLD=]
	$(DRM) export $(FLAGS)

predict: ready ## Label a video: VIDEO=file|dir [FLAGS=--timeline [OUT=dir]]
	$(DRM) predict $(FLAGS)

agree: ready ## Measure how well two coders, or a coder and a model, agree: FIRST=dir|file SECOND=dir|file
	$(DRM) agree $(FLAGS)

summarize: ready ## Write a study's tables: [TIMELINES=dir] [SOURCE=dir|file] [OUT=dir] [FLAGS='--bin 60']
	$(DRM) summarize $(FLAGS)

watch: ready ## Print interactions as they happen: [VIDEO=camera|address|file] [FLAGS=--json]
	$(DRM) watch $(FLAGS)

overlay: ready ## Render what the model sees: VIDEO=file [OUT=overlay.mp4|.webm|.gif]
	$(DRM) overlay $(FLAGS)

check-gpu: ready ## Run one step of each stage, and export both models, on a GPU: [DEVICE=cpu]
	here=$$(mktemp -d) && trap 'rm -rf "$$here"' EXIT && \
	DEVICE=$${DEVICE:-gpu} && export DEVICE=$${DEVICE/auto/gpu} && \
	$(BIN)/drm-prep build --dataset synthetic --subjects 4 --takes 1 --source $$here/videos \
	    --out $$here/records && \
	$(DRM) train --records $$here/records --run $$here/run --fold 1 --preset check >/dev/null && \
	$(BIN)/drm train --records $$here/records --run $$here/modern --fold 1 --preset modern \
	    --cache $$here/features >/dev/null && \
	for run in run modern; do \
	    $(BIN)/drm export --run $$here/$$run --out $$here/$$run-export --device="$$DEVICE" \
	        >/dev/null || exit; \
	done && \
	echo "Every stage, and the exports of both models, ran on the $$DEVICE."

bench: ready $(if $(findstring peer,$(FLAGS)),$(PEER)/.installed) ## Measure speed and memory: [FLAGS=--help]
	$(BIN)/python -m tests.benchmarks $(FLAGS)

$(PEER)/.installed: tests/benchmarks/peer/requirements.txt
$(ADDONS)/.installed: tests/addons/requirements.txt
$(PEER)/.installed $(ADDONS)/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $^
	touch $@

lint: ready ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: ready ## Run the tests
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup $(FLAGS)

test-addons: ready $(ADDONS)/.installed ## Check correlation and sampler against TensorFlow Addons
	ADDONS_PYTHON=$(ADDONS)/bin/python $(BIN)/pytest tests/addons

test-wheel: ready ## Do the whole job from a built wheel, in a fresh environment
	$(BIN)/pytest tests/wheel
