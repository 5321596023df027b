# Every target sets up what it needs. See the README.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test test-thorough lint bench protos secrets redis

demo: .venv/base redis
	$(BIN)/pellucid demo

test: lint redis .venv/tools
	$(BIN)/pytest -n 2 --dist loadfile

test-thorough: .venv/dev redis .venv/tools
	$(BIN)/pytest -m thorough

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev redis
	$(BIN)/python -m benchmarks $(ONLY)

protos: .venv/dev
	$(BIN)/python -m scripts.protos
	$(BIN)/python -m scripts.api_docs

secrets: .env

.env:
	$(PYTHON) scripts/secrets_file.py $@

redis:
	@scripts/system_package.sh "redis-server valkey-server" redis-server redis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	$(BIN)/python -m compileall -q src services workers
	@touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(PIP) "pip>=25.1"
	$(PIP) --editable ".[all]" --group dev --group peers
	$(BIN)/python -m compileall -q src services workers
	@touch $@

# Programs that some tests drive. Those tests skip where one cannot be had.
.venv/tools: | $(BIN)/python
	-scripts/system_package.sh chromedriver chromium-driver chromedriver
	-[ "$$(uname)" != Linux ] || scripts/system_package.sh strace strace strace
	-micromamba create --quiet --yes --prefix "$(CURDIR)/.tools" --channel conda-forge \
		docker-compose grpcurl kubernetes-client seaweedfs
	@touch $@
