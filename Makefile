PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Only CI pins its versions; a user's Python may need others.
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check $(if $(CI),--constraint .ci/constraints.txt)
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
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch $@

.venv-peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
