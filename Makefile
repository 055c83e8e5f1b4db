PYTHON ?= python3
# The cuda extra is added where there is an NVIDIA driver.
EXTRAS ?= dev,pyrender$(if $(shell command -v nvidia-smi),$(comma)cuda)
comma := ,
BIN := .venv/bin

# Only what is imported gets bytecode, on its first import. Without it, every process compiles torch and Ray anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint pytest

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable '.[$(EXTRAS)]'
	@# pyrender pins PyOpenGL 3.1.0, which cannot create textures on Python 3.12.
	$(BIN)/python -m pip install --quiet --no-deps --no-warn-conflicts 'PyOpenGL==3.1.10'
	touch $@

demo: setup
	$(BIN)/raypipe demo

test: setup
	$(MAKE) --jobs 2 --no-print-directory lint pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
