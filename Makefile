PYTHON ?= python3
VENV ?= .venv
# keras-hub needs an older Keras than the rest is tested with.
HUB_VENV ?= .venv-hub
BIN := $(VENV)/bin
INSTALLER ?= $(BIN)/python -m pip install
INSTALL := $(INSTALLER) --quiet --constraint constraints.txt
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4
# The parts that need only Keras, and so run on any back end.
PORTABLE := tests/layers tests/test_transforms.py tests/test_portability.py

.PHONY: demo docs bench bench-photos bench-serving bench-memory study results test test-jax test-jax-short test-torch test-modules test-gpu test-hub test-matrix lint format install

demo: install
	$(BIN)/tfinv demo

test: $(VENV)/.dev
	$(PYTEST)

test-jax: $(VENV)/.jax
	KERAS_BACKEND=jax $(PYTEST) $(PORTABLE)

# JAX compiles each operation for each shape, so CI leaves out the files that have the most.
test-jax-short: $(VENV)/.jax
	KERAS_BACKEND=jax $(PYTEST) $(PORTABLE) --ignore-glob '*/test_contract.py' \
		--ignore-glob '*/test_docs.py' --ignore-glob '*/test_transformer.py' -k 'not gradient'

test-torch: $(VENV)/.torch
	KERAS_BACKEND=torch $(PYTEST) $(PORTABLE)

# Repairs and audits of PyTorch modules, and torchvision's resizer, with Keras on TensorFlow.
test-modules: $(VENV)/.torch
	$(PYTEST) tests/test_pytorch_repairs.py tests/loading/test_runtimes.py tests/engines \
		tests/loading/test_torch_export.py tests/evaluation/test_resizers.py tests/tasks

# KERAS_BACKEND picks the back end, whose CUDA build must be installed in $(VENV).
test-gpu: $(VENV)/.dev
	$(BIN)/python -m pytest --confcutdir tests/gpu --capture no tests/gpu

test-hub: $(HUB_VENV)/.hub
	$(HUB_VENV)/bin/python -m pytest tests/hub

# Real tools write the files. Each old Keras gets an environment under .matrix, which uv makes.
test-matrix: $(VENV)/.dev $(HUB_VENV)/.hub
	$(INSTALL) uv
	$(BIN)/python -m pytest $(addprefix tests/matrix/test_,keras.py litert.py install.py)
	$(HUB_VENV)/bin/python -m pytest $(addprefix tests/matrix/test_,hub.py pytorch.py data.py)
	$(BIN)/python scripts/what_opens.py

bench: $(VENV)/.torch
	$(BIN)/python benchmarks/speed.py $(ROWS)
	$(if $(PHOTOS),$(MAKE) bench-photos)

bench-photos: $(HUB_VENV)/.hub
	$(HUB_VENV)/bin/python benchmarks/audits.py $(PHOTOS)
	$(HUB_VENV)/bin/python benchmarks/training_steps.py
	$(HUB_VENV)/bin/python benchmarks/memory.py --photos $(PHOTOS)

bench-serving: $(VENV)/.dev
	$(BIN)/python benchmarks/serving.py

bench-memory: $(VENV)/.dev
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/large_images.py

# One built-in study at the cpu budget, and then its table in the manual.
# The link lets the study see the committed records, so that it runs only what they lack.
study: BUDGET ?= cpu
study: install
	mkdir -p studies/$(BUDGET) && ln -sfn ../../docs/results studies/$(BUDGET)/manual
	$(BIN)/tfinv study $(NAME) --budget $(BUDGET) --out studies/$(BUDGET)/$(NAME) $(OPTIONS)
	$(BIN)/python scripts/results/make_pages.py studies/$(BUDGET)

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --quiet --site-dir site
	@echo "The manual is in site/index.html."

results: install
	$(BIN)/python scripts/results/make_pages.py $(STUDIES)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: $(VENV)/.installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("tfinv needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tfinv and TensorFlow into $(VENV); the first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.jax: $(VENV)/.dev
	$(INSTALL) jax
	@touch $@

$(VENV)/.torch: $(VENV)/.dev
	$(INSTALL) --editable '.[peers,torch]'
	@touch $@

$(HUB_VENV)/.hub: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(HUB_VENV)
	grep -v '^keras==' constraints.txt > $(HUB_VENV)/constraints.txt
	$(HUB_VENV)/bin/python -m pip install --quiet --constraint $(HUB_VENV)/constraints.txt \
		--editable '.[hub,timm,transformers,torch]' datasets pytest hypothesis
	@touch $@
