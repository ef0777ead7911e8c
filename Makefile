# Every target builds the environment that it needs on first use.
PYTHON ?= python3
VENV ?= .venv
PEER_VENV ?= .venv-peer
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

# Only the window needs libGL. Where that is missing, OpenCV's headless wheel takes over.
WORKING_OPENCV = $(BIN)/python -c "import cv2" 2>/dev/null || { \
	$(BIN)/python -m pip uninstall -q -y opencv-python opencv-python-headless && \
	$(BIN)/python -m pip install -q opencv-python-headless; }

.PHONY: train test test-slow test-games lint bench

train: $(VENV)/.runtime
	$(BIN)/python train.py --env Pong --preset fast $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

test-games: $(VENV)/.dev
	$(PYTEST) tests/envs/test_restore.py --all-games $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev $(PEER_VENV)/.installed
	$(BIN)/python -m benchmarks.speed --peer $(PEER_VENV)/bin/python $(ARGS)
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.fast_rate

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit('Python 3.11 or later is needed: make PYTHON=python3.11' if sys.version_info < (3, 11) else 0)"
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: requirements.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time, this takes a few minutes."
	$(BIN)/python -m pip install -q -r requirements.txt
	@$(WORKING_OPENCV)
	@touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.runtime
	$(BIN)/python -m pip install -q -e ".[dev,export,mlflow,ray,tune,wandb]"
	@$(WORKING_OPENCV)
	@touch $@

$(PEER_VENV)/.installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install -q -r $<
	@touch $@
