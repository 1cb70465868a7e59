PYTHON ?= python3
BIN ?= .venv/bin

.PHONY: demo test cuda tutorials docs install

demo: install
	$(BIN)/graphcap caption "$$($(BIN)/python -m graphcap.samples coffee)"

# On the CPU, whose results some tests compare bit for bit.
test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

# Installs and downloads nothing, and needs no Java. PEERS=DIR adds the ratios to the peers.
DEVICE ?= cuda
cuda:
	@$(BIN)/python -c "import torch; torch.empty(0, device='$(DEVICE)')"
	HF_HUB_OFFLINE=1 $(BIN)/python -m pytest -q tests/test_cuda.py
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks --device $(DEVICE) --offline \
		--only gcn,photos,up-down $(if $(PEERS),--peers "$(PEERS)")

# Runs the notebooks, and saves their outputs in them.
tutorials: install
	SAVE_TUTORIALS=1 $(BIN)/pytest -q tests/test_tutorials.py

docs: install
	$(BIN)/python docs/config_page.py

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
