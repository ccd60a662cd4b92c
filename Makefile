PYTHON ?= python$(file < .python-version)
BIN := .venv/bin

.PHONY: run test test-cluster test-gpu check package install

run: install
	$(BIN)/tutti run experiments.yaml

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

# With the Python that is at hand, such as that of a GPU host's image. It needs neither Ray nor MLflow.
test-gpu:
	$(firstword $(wildcard $(BIN)/python) python3) -m benchmarks.gpu.everything gpu.json

# As root, with Debian's iproute2, fuse3, openssh-server, rsync, munge, slurmctld, slurmd and slurm-client.
test-cluster: install
	$(BIN)/pytest tests/cluster

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The wheel alone, away from the checkout, writes the quickstart and plans it.
package: install
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && \
	$(BIN)/pip install --quiet --no-deps --target "$$folder/site" . && cd "$$folder" && \
	export PYTHONPATH=site && site/bin/tutti init && site/bin/tutti plan | tail -1 | grep 'to run'

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable '.[ctranslate2,demo,dev,pretrained]'
	touch $@
