# Each target sets up what it needs. The machine has to bring Python 3.11 or later, and make.
PYTHON ?= python3
ARGS ?=

ready := .venv/.ready
python := .venv/bin/python

export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Ansible starts many short processes, and without cached bytecode each compiles its imports again.
unexport PYTHONDONTWRITEBYTECODE
# ansible-core 2.19 imports a part of cryptography that warns at every start.
export PYTHONWARNINGS ?= ignore:DSA is deprecated

.PHONY: help setup demo demo-down test lint bench soak missions unattended fuzz clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "make %-10s %s\n", $$1, $$2 }'

setup: $(ready) ## Install the collection and the test tools in .venv

demo: $(ready) ## Run three stand-in brains on this machine
	@$(python) -m demo up

demo-down: $(ready) ## Remove the demo
	@$(python) -m demo down

test: $(ready) ## Run the linters, pytest and molecule; ARGS=pytest picks parts
	@$(python) -m scripts.check $(ARGS)

lint: $(ready) ## Run ruff, import-linter, mypy and ansible-lint
	@$(python) -m scripts.check lint

bench: $(ready) ## Run the benchmarks; ARGS=--help lists their options
	@$(python) -m scripts.machine
	@$(python) -m benchmarks $(ARGS)

soak: $(ready) ## Run seeded faults and sequences; ARGS=--help lists the options
	@$(python) -m scripts.machine
	@$(python) -m tests.soak $(ARGS)

missions: $(ready) ## Run 100 seeded deploys against brains in mid-mission
	@$(python) -m scripts.machine
	@$(python) -m tests.campaigns.missions $(ARGS)

unattended: $(ready) ## Run scheduled backups and Prometheus against lab hosts
	@$(python) -m scripts.machine
	@$(python) -m pytest -x tests/unattended/scenario.py $(ARGS)

fuzz: .venv/.fuzz ## Fuzz the parsers with atheris; ARGS=--help lists the targets and options
	@$(python) -m tests.fuzz $(ARGS)

clean: ## Remove .venv and the caches
	rm -rf .venv .dev .cache .ansible .hypothesis .mypy_cache .ruff_cache

$(ready): pyproject.toml
	@$(PYTHON) scripts/make_venv.py
	@touch $@

# atheris has wheels for few platforms, so the other targets do without it.
.venv/.fuzz: $(ready)
	@$(python) -m pip install --quiet --disable-pip-version-check atheris
	@touch $@
