PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# Twice the cores of a small machine, since many tests wait for a broker.
PYTEST := $(BIN)/python -m pytest --numprocesses 4 --dist worksteal
CONDA_CREATE := micromamba create --quiet --yes --override-channels --channel conda-forge --prefix
LONG_TOOLS := $(CURDIR)/build/long-tools
# As in pyproject.toml.
OLDEST_PYTHON := 3.11
NEWEST_PYTHON := 3.14
NEWEST_VENV := $(CURDIR)/build/python$(NEWEST_PYTHON)

.PHONY: demo test test-long kernels fuzz bench check format broker broker-stop up down monitoring

demo: $(VENV)/.runtime  ## Learn a real data set through Kafka, and watch the loss fall
	@$(BIN)/python -m deploy.demo

test: $(VENV)/.dev  ## Every test, with a real broker where Java and Maven are installed
	$(MAKE) --jobs 2 kernels fuzz
	$(PYTEST)

# 20,000 simulated seeds, 25 kills, three brokers, Kafka 3.6, Debezium, Kubernetes' API server.
test-long: kernels $(LONG_TOOLS)/bin/kube-apiserver $(NEWEST_VENV)/bin/python  ## The long forms, and the newest Python
	PATH="$$PATH:$(LONG_TOOLS)/bin" $(PYTEST) -m exhaustive
	$(MAKE) test VENV=$(NEWEST_VENV)

kernels: $(VENV)/.dev  ## Compile once, and not in each process that a test starts
	$(BIN)/python -m stream_logreg.service.warm_up

fuzz: $(VENV)/.dev  ## The compiled readers, with bounds checks. FUZZ_SECONDS=60 goes on for longer
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds $(BIN)/python -m pytest -q \
		tests/bounds/readers.py tests/bounds/walkers.py

check: $(VENV)/.dev  ## Lint, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: $(VENV)/.dev  ## Speed and memory beside the peers: 60 to 90 minutes, on an idle machine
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

monitoring: $(VENV)/.dev  ## Draw the dashboards, the alert rules and docs/metrics.md
	$(BIN)/python -m deploy.monitoring

$(LONG_TOOLS)/bin/kube-apiserver:
	$(CONDA_CREATE) $(LONG_TOOLS) postgresql etcd kubernetes-client kubernetes-server

$(NEWEST_VENV)/bin/python:
	$(CONDA_CREATE) $(NEWEST_VENV) python=$(NEWEST_PYTHON) pip

.venv/bin/python:
	@$(PYTHON) -c 'import sys; "$(OLDEST_PYTHON)" <= "%d.%02d" % sys.version_info[:2] <= "$(NEWEST_PYTHON)" \
		or sys.exit("Python $(OLDEST_PYTHON) to $(NEWEST_PYTHON) is needed: make PYTHON=python$(NEWEST_PYTHON) ...")'
	@$(PYTHON) -c 'import sys, sysconfig; "musl" not in sysconfig.get_config_var("HOST_GNU_TYPE") \
		or sys.exit("numba has no wheel for musl, as on Alpine: use a system with glibc")'
	$(PYTHON) -m venv .venv

$(VENV)/.runtime: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.runtime
