# Thin calls of `drm-prep` and `drm`. `make help` lists the targets and their variables.

SHELL := bash
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
COMMA := ,
ADDONS := .venv-addons
PEER := .venv-peer
HAS_GPU := $(shell nvidia-smi -L 2>/dev/null | grep GPU)
# The stamp differs, so that an install made without a card gains CUDA once there is one.
INSTALLED := $(VENV)/.installed$(if $(HAS_GPU),-gpu)

# Users' values reach the shell through the environment, so no character in them is special.
# `value` keeps make from expanding them too.
VALUES := DATASET SOURCE MASKS LISTS RECORDS RUN FOLD SEED SEEDS PRESET GIN GIN_FILE DEVICE \
          CACHE FROM ROWS EXPORT VIDEO OUT
$(foreach name,$(VALUES),$(eval export DRM_$(name) := $$(value $(name))))
unexport $(VALUES)
# A shell leaves ~ alone after NAME= in an argument.
expand_home = $(if $(filter ~/%,$(firstword $(DRM_$1))),"$$HOME/$${DRM_$1:2}","$$DRM_$1")
flag = $(if $(DRM_$2),--$1=$(call expand_home,$2))

dataset = $(if $(DRM_DATASET),"$$DRM_DATASET",$(error Name a data set, as in: make $@ DATASET=pev))
path = $(if $(DRM_$1),$(call expand_home,$1),$2/$(dataset))
records = $(call path,RECORDS,data/records)
run = $(call path,RUN,runs)
model = $(call path,EXPORT,exports)
video = $(if $(DRM_VIDEO),$(call expand_home,VIDEO),$(error Name a file, as in: VIDEO=clip.mp4))
reader = $(if $(filter 1,$(words $(DRM_DATASET))),$(filter pev nus nus_hh jpl ut synthetic,$(DRM_DATASET)))
source = --dataset=$(or $(reader),custom) --source=$(call path,SOURCE,data/raw) \
         $(call flag,lists,LISTS)
training = --records=$(records) --run=$(run) $(call flag,fold,FOLD) $(call flag,preset,PRESET) \
           $(call flag,gin_file,GIN_FILE) $(call flag,gin_param,GIN) $(call flag,device,DEVICE) \
           $(call flag,cache,CACHE)

.DEFAULT_GOAL := help
.PHONY: help install demo tfrecords mask-frames inspect train tensorboard evaluate tables export \
        predict watch overlay check-gpu bench lint test test-addons test-wheel
.SILENT:

help: ## List the targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile
	echo "Most need DATASET=pev, nus, nus_hh, jpl, ut, synthetic, or any name for your own clips."
	echo "RECORDS=, RUN= and EXPORT= replace data/records/NAME, runs/NAME and exports/NAME."
	echo "FLAGS= passes further flags: see $(BIN)/drm --help and $(BIN)/drm-prep --help."

install: $(INSTALLED) ## Install into .venv, with CUDA if there is a GPU (other targets do this too)

$(INSTALLED): setup.py constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' || \
	    { echo "drm-tf needs Python 3.11, 3.12 or 3.13, and $(PYTHON) is $$($(PYTHON) -V 2>&1)." \
	        "Name another, as in: make PYTHON=python3.12 install" >&2; exit 1; }
	echo "Installing into $(VENV). This takes a few minutes, once." >&2
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt \
	    -e '.[$(if $(HAS_GPU),gpu$(COMMA))dev]' >&2
	touch $(VENV)/.installed $@

demo: $(INSTALLED) ## Generate clips, then train, evaluate, export and predict
	$(BIN)/drm-prep build --dataset synthetic --source data/raw/demo --out data/records/demo
	$(BIN)/drm train --records data/records/demo --run runs/demo --fold 1 --preset demo \
	    $(call flag,device,DEVICE)
	$(BIN)/drm evaluate --run runs/demo
	$(BIN)/drm export --run runs/demo --out exports/demo
	echo "Labelling clips of a person whom the model has not seen:"
	$(BIN)/drm predict --model exports/demo data/raw/demo/*/s05_1.mp4

tfrecords: $(INSTALLED) ## Write records: [SOURCE=dir|file] [MASKS=dir|builtin] [LISTS=dir]
	$(BIN)/drm-prep build $(source) $(call flag,masks,MASKS) --out=$(records) $(FLAGS)

mask-frames: $(INSTALLED) ## Export the frames that need JPPNet's masks: [SOURCE=] [OUT=dir]
	$(BIN)/drm-prep frames $(source) --out=$(call path,OUT,data/mask-frames) $(FLAGS)

inspect: $(INSTALLED) ## Check records, and draw a contact sheet
	$(BIN)/drm-prep inspect $(records) $(FLAGS)

train: $(INSTALLED) ## Train or resume: [FOLD=1|final] [PRESET=paper] [SEED=0] [GIN='a.b=1'] [FROM=run]
	$(BIN)/drm train $(training) $(call flag,seed,SEED) $(call flag,start-from,FROM) $(FLAGS)

tensorboard: $(INSTALLED) ## Watch all runs, or one DATASET
	TF_CPP_MIN_LOG_LEVEL=3 $(BIN)/tensorboard --logdir=$(if $(DRM_DATASET)$(DRM_RUN),$(run),runs) $(FLAGS)

evaluate: $(INSTALLED) ## Print the test scores, and write report.html in the run
	$(BIN)/drm evaluate --run=$(run) $(FLAGS)

tables: $(INSTALLED) ## Train the paper's tables: [ROWS=table2,lrcn] [SEEDS=0,1,2] [FOLD=1,2] [PRESET=cpu]
	$(BIN)/drm tables $(training) $(call flag,rows,ROWS) $(call flag,seeds,SEED) \
	    $(call flag,seeds,SEEDS) $(FLAGS)

export: $(INSTALLED) ## Write a SavedModel: [FOLD=]
	$(BIN)/drm export --run=$(run) $(call flag,fold,FOLD) --out=$(model) $(FLAGS)

predict: $(INSTALLED) ## Label a video with the export: VIDEO=file|dir [FLAGS=--timeline]
	$(BIN)/drm predict --model=$(model) $(FLAGS) -- $(video)

watch: $(INSTALLED) ## Print interactions as they happen: [VIDEO=camera|address|file] [FLAGS=--json]
	$(BIN)/drm watch --model=$(model) $(FLAGS) $(if $(DRM_VIDEO),-- $(video))

overlay: $(INSTALLED) ## Render what the model sees: VIDEO=file [OUT=overlay.mp4|.webm|.gif]
	$(BIN)/drm overlay --model=$(model) $(or $(call flag,out,OUT),--out=overlay.mp4) $(FLAGS) \
	    -- $(video)

check-gpu: $(INSTALLED) ## Run one step of each stage, and an export, on a GPU: [DEVICE=cpu]
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && device=$${DRM_DEVICE:-gpu} && \
	$(BIN)/drm-prep build --dataset synthetic --subjects 4 --takes 1 --out $$scratch/records && \
	$(BIN)/drm train --records $$scratch/records --run $$scratch/run --fold 1 --preset check \
	    $(call flag,gin_param,GIN) --device="$${device/auto/gpu}" && \
	$(BIN)/drm export --run $$scratch/run --out $$scratch/export --device="$${device/auto/gpu}" \
	    >/dev/null && \
	echo "Every stage and the export ran on the $${device/auto/gpu}."

bench: $(INSTALLED) $(if $(findstring peer,$(FLAGS)),$(PEER)/.installed) ## Measure speed and memory: [FLAGS=--help]
	$(BIN)/python -m tests.benchmarks $(FLAGS)

$(PEER)/.installed: tests/benchmarks/peer/requirements.txt
$(ADDONS)/.installed: tests/addons/requirements.txt
$(PEER)/.installed $(ADDONS)/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check -r $^
	touch $@

lint: $(INSTALLED) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: $(INSTALLED) ## Run the tests
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup $(FLAGS)

test-addons: $(INSTALLED) $(ADDONS)/.installed ## Check correlation and sampler against TensorFlow Addons
	ADDONS_PYTHON=$(ADDONS)/bin/python $(BIN)/pytest tests/addons

test-wheel: $(INSTALLED) ## Do the whole job from a built wheel, in a fresh environment
	$(BIN)/pytest tests/wheel
