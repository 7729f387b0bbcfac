PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Twice the cores of a small machine, since many tests wait for a broker.
PYTEST := $(BIN)/python -m pytest --numprocesses 4 --dist worksteal
LONG_TOOLS := $(CURDIR)/build/long-tools

.PHONY: demo test test-long kernels fuzz bench check format broker broker-stop up down monitoring

demo: .venv/.runtime  ## Learn a real data set through Kafka, and watch the loss fall
	@$(BIN)/python -m deploy.demo

test: .venv/.dev  ## Every test, with a real broker where Java and Maven are installed
	$(MAKE) --jobs 2 kernels fuzz
	$(PYTEST)

test-long: kernels  ## The long forms: 20,000 simulated seeds, 25 kills, three brokers, Kafka 3.6, Debezium
	command -v initdb || test -d $(LONG_TOOLS) || micromamba create -qy -p $(LONG_TOOLS) -c conda-forge postgresql
	PATH="$$PATH:$(LONG_TOOLS)/bin" $(PYTEST) -m exhaustive

kernels: .venv/.dev  ## Compile once, and not in each process that a test starts
	$(BIN)/python -m stream_logreg.service.warm_up

fuzz: .venv/.dev  ## The compiled readers, with bounds checks. FUZZ_SECONDS=60 goes on for longer
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds $(BIN)/python -m pytest -q \
		tests/bounds/readers.py tests/bounds/walkers.py

check: .venv/.dev  ## Lint, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: .venv/.dev  ## Speed and memory beside the peers: about an hour, on an idle machine
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks.throughput
	$(BIN)/python -m benchmarks.shapes
	$(BIN)/python -m benchmarks.release
	$(BIN)/python -m benchmarks.delays
	$(BIN)/python -m benchmarks.sizes
	$(BIN)/python -m benchmarks.state_log
	$(BIN)/python -m benchmarks.raw_memory
	$(BIN)/python -m benchmarks.many_outputs
	$(BIN)/python -m benchmarks.entities

broker:  ## Apache Kafka on 127.0.0.1:9092
	@$(PYTHON) -m deploy.broker start

broker-stop:
	@$(PYTHON) -m deploy.broker stop

up:  ## Kafka, the service, a feed, Prometheus and Grafana, in containers
	docker compose --file deploy/compose.yaml up --build --detach
	@echo "The dashboards are at http://127.0.0.1:3000"

down:
	docker compose --file deploy/compose.yaml down --volumes

monitoring: .venv/.dev  ## Draw the dashboards, the alert rules and docs/metrics.md
	$(BIN)/python -m deploy.monitoring

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/.runtime
