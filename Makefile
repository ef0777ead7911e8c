# Every target builds the environment that it needs on first use.
PYTHON ?= python3
VENV ?= .venv
PEER_VENV ?= .venv-peer
LOWEST_VENV ?= .venv-lowest
EXTRAS := export,mlflow,ray,record,tune,wandb
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal
LOWEST_UV := $(LOWEST_VENV)/bin/uv pip install -q --python $(LOWEST_VENV)/bin/python

# Some seeds need more than the preset's 500,000 steps, so the score ends the run.
UNTIL_IT_WINS := --num_timesteps 2e6 --stop_score 19.5 --evaluate

# ale-py has wheels for these and no others.
CHECK_PYTHON = $(PYTHON) -c "import platform, sys; sys.exit( \
	'Python 3.11 to 3.14 is needed, as in: make PYTHON=python3.12' \
	if not (3, 11) <= sys.version_info[:2] <= (3, 14) else \
	'ale-py has no wheel for Intel Macs: use Linux, or an arm64 Python on Apple silicon.' \
	if (sys.platform, platform.machine()) == ('darwin', 'x86_64') else 0)"

# Only the window needs libGL. Where that is missing, the same OpenCV's headless wheel takes over.
working_opencv = $(1)/bin/python -c "import cv2" 2>/dev/null || { \
	version=$$($(1)/bin/python -m pip freeze | sed -n 's/^opencv-python==//p') && \
	$(1)/bin/python -m pip uninstall -q -y opencv-python opencv-python-headless && \
	$(1)/bin/python -m pip install -q "opencv-python-headless==$$version"; }

.PHONY: train test test-slow test-games test-lowest lint bench

train: $(VENV)/.runtime
	$(BIN)/python train.py --env Pong --preset fast $(UNTIL_IT_WINS) $(ARGS)

test: $(VENV)/.dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/.dev
	$(PYTEST) -m slow $(ARGS)

test-games: $(VENV)/.dev
	$(PYTEST) tests/envs/test_restore.py --all-games $(ARGS)

# The main job, or the tests in ARGS, on the lowest version of each direct dependency.
test-lowest: $(LOWEST_VENV)/.installed
	$(LOWEST_VENV)/bin/python -m pytest $(or $(ARGS),tests/test_main_job.py)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev $(PEER_VENV)/.installed
	$(BIN)/python -m benchmarks.speed --peer $(PEER_VENV)/bin/python $(ARGS)
	$(BIN)/python -m benchmarks.regression
	$(BIN)/python -m benchmarks.cores
	$(BIN)/python -m benchmarks.memory
	$(BIN)/python -m benchmarks.search
	$(BIN)/python -m benchmarks.fast_rate

$(BIN)/python:
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: requirements.txt | $(BIN)/python
	@echo "Installing into $(VENV); the first time, this takes a few minutes."
	$(BIN)/python -m pip install -q -r requirements.txt
	@$(call working_opencv,$(VENV))
	@touch $@

$(VENV)/.dev: pyproject.toml $(VENV)/.runtime
	$(BIN)/python -m pip install -q -e ".[dev,$(EXTRAS)]"
	@$(call working_opencv,$(VENV))
	@touch $@

$(LOWEST_VENV)/.installed: requirements.txt pyproject.toml
	@$(CHECK_PYTHON)
	$(PYTHON) -m venv --clear $(LOWEST_VENV)
	$(LOWEST_VENV)/bin/python -m pip install -q uv
	$(LOWEST_UV) --resolution lowest-direct --only-binary :all: --no-binary atari-agent \
		-e ".[$(EXTRAS)]"
	$(LOWEST_UV) hypothesis psutil pytest pytest-timeout
	@$(call working_opencv,$(LOWEST_VENV))
	@touch $@

$(PEER_VENV)/.installed: benchmarks/peer-requirements.txt
	$(PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install -q -r $<
	@touch $@
