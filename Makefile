# ONNX Runtime has no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The uv on PATH if there is one, or else one installed into the environment.
UV = $(shell command -v uv || echo $(BIN)/uv)
# hnswlib is compiled here, and would otherwise run only on this very CPU.
INSTALL = HNSWLIB_NO_NATIVE=1 $(UV) pip install --python $(BIN)/python -c constraints.txt

# Tests start many processes, each of which would compile NumPy and torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint stack-up stack-down

demo: .venv/.demo-installed $(if $(filter --photos,$(ARGS)),.venv/.hub-installed)
	$(BIN)/poemflow demo $(ARGS)

test: lint
	scripts/install-system-packages.sh
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.test-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

stack-up:
	scripts/install-system-packages.sh java mvn ps redis-server
	python3 -m scripts.stack up

stack-down:
	python3 -m scripts.stack down

$(BIN)/python:
	@if command -v uv >/dev/null; then uv venv --seed .venv; else \
	  $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv || { rm -rf .venv; exit 1; }; fi

.venv/.demo-installed: pyproject.toml constraints.txt | $(BIN)/python
	scripts/install-system-packages.sh g++
	$(INSTALL) --editable '.[fit]'
	@touch $@

.venv/.hub-installed: .venv/.demo-installed
	$(INSTALL) --editable '.[hub]'
	@touch $@

.venv/.test-installed: pyproject.toml constraints.txt | $(BIN)/python
	scripts/install-system-packages.sh g++
	$(INSTALL) --editable '.[hub,heic,dicom]' --group dev
	@touch $@ .venv/.demo-installed .venv/.hub-installed
