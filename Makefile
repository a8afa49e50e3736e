# Each target sets up the environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
PEERS ?= .venv-peers
PYG_LIB ?= .venv-pyglib
# Compiling takes most of the tests' time. With QUICK=0, XLA optimises as it does for users.
QUICK ?= 1
# Which tests run, as for `pytest -m`. With MARKS= all do.
MARKS ?= not slow
# The first of these that works runs the tests on the newest JAX, which needs Python 3.12.
NEWER ?= python3.14 python3.13 python3.12 $(wildcard $(HOME)/.pyenv/versions/3.1[2-9].*/bin/python)

.PHONY: demo test test-slow lint test-pyg test-newest test-install bench pyg-lib bench-gpu clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-demo
	$(VENV)/bin/python examples/train.py $(ARGS)

test: $(VENV)/.has-test
	JAX_DISABLE_MOST_OPTIMIZATIONS=$(QUICK) $(VENV)/bin/python -m pytest -n auto --maxprocesses 4 -m "$(MARKS)" $(ARGS)

test-slow:
	$(MAKE) test MARKS=slow

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

test-pyg: $(PEERS)/.has-pyg
	$(PEERS)/bin/python -m pytest tests/interop/test_pyg*.py tests/io/test_ogb_large.py tests/sampling/test_seeds.py

test-newest:
	@for python in $(NEWER); do \
	  if $$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then \
	    exec $(MAKE) test PYTHON=$$python VENV=.venv-newest QUICK=0 MARKS=; \
	  fi; \
	done; \
	echo "No Python 3.12 or later was found, so the newest JAX was not tested."

test-install:
	$(PYTHON) tests/project/check_install.py

bench: $(PEERS)/.has-peers
	PYG_LIB_PYTHON=$(wildcard $(PYG_LIB)/bin/python) $(PEERS)/bin/python -m benchmarks $(ARGS)

# PyPI has no pyg-lib, on which PyG's samplers run. After this, `make bench` compares with them.
pyg-lib:
	micromamba create --yes --quiet --prefix ./$(PYG_LIB) --channel conda-forge python=3.11 "pyg-lib=0.4.0=cpu*" pytorch_geometric

# This one installs nothing. PYTHON must already have a JAX that sees the GPU.
bench-gpu:
	$(PYTHON) -m benchmarks gpu $(ARGS)

clean:
	rm -rf .venv .venv-* benchmarks/out dist

$(VENV)/bin/python $(PEERS)/bin/python:
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

# The tests need only pandas, six and scikit-learn for OGB. Another dependency would go online.
$(PEERS)/.has-pyg: pyproject.toml | $(PEERS)/bin/python
	$(PEERS)/bin/python -m pip install --quiet --editable ".[pyg]" torch==2.13.0 hypothesis pytest six scikit-learn
	$(PEERS)/bin/python -m pip install --quiet --no-deps ogb==1.3.6
	touch $@

# TF-GNN's pins predate this TensorFlow, and batching needs none of its other dependencies.
$(PEERS)/.has-peers: $(PEERS)/.has-pyg
	$(PEERS)/bin/python -m pip install --quiet --editable ".[atoms,demo,jraph,metis,networkx,parquet,plot]" "tensorflow==2.22.*" tf-keras jax-md matscipy
	$(PEERS)/bin/python -m pip install --quiet --no-deps tensorflow-gnn==1.0.3
	touch $@
