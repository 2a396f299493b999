# The first of the Python versions $(1) that is installed and is no older than 3.$(2). pyenv runs only the version that is
# selected, so each one is selected in turn.
find_python = $(shell for version in $(1); do PYENV_VERSION=$$version python$$version -c \
	'import ensurepip, sys; assert sys.version_info >= (3, $(2)); print(sys.executable)' 2> /dev/null && break; done)

PYTHON ?= $(or $(call find_python,3.14 3.15 3,14),$(error Install Python 3.14 or later, with its venv module))
PEERS_PYTHON ?= $(or $(call find_python,3.12 3.11,11),$(error Install Python 3.12 or 3.11, which MediaPipe needs))
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = -m pip install --quiet --disable-pip-version-check --only-binary :all:
# Only CI pins its versions; a user's Python may need others.
PIP = $(BIN)/python $(INSTALL) $(if $(CI),--constraint .ci/constraints.txt)
# The tests of the plugin open real windows. Where there is a virtual screen, they stay off the user's.
SCREEN = $(if $(shell command -v xvfb-run),xvfb-run --auto-servernum --server-args='-screen 0 1400x900x24')

.PHONY: demo test lint bench peers

demo: $(VENV)/.runtime
	$(BIN)/facetrail track sample_videos/two_faces.mp4 --overlay -o out

test: $(VENV)/.dev
	$(SCREEN) $(BIN)/python -m pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev peers
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.startup

peers: .venv-peers/.installed

$(BIN)/python:
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	"$(PEERS_PYTHON)" -m venv --clear .venv-peers
	.venv-peers/bin/python $(INSTALL) --requirement $<
	touch $@
