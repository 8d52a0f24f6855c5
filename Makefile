# `make run`, `make check` and `make test` install what they lack, and say so first.

VENV := target/venv
export PATH := $(HOME)/.cargo/bin:$(PATH)

# conda-forge's libfabric builds, which the tests use besides the system's if they are there.
LIBFABRICS := target/libfabric/1.22 target/libfabric/2.6
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
space := $(subst ,, )
prefixes = $(subst $(space),:,$(addsuffix $1,$(abspath $(wildcard $(LIBFABRICS)))))
export FABCHECK_LIBFABRIC_PREFIXES ?= $(call prefixes,)
export FABCHECK_MPIS ?= $(abspath $(wildcard target/mpi))

.PHONY: run install check test lint payloads deps test-deps libfabrics mpis agent dist

run: payloads
	cargo run --locked -- run suites/efa-runt.yaml --lab

install: payloads
	cargo install --locked --path .

# The quick tier, under two minutes once built: the linters, the unit tests, and these of tests/cli.
QUICK := compare:: counters:: input_files:: layers:: released:: report:: run:: runt:: snapshots::
check: lint
	cargo test --locked --workspace --lib --bins --quiet
	cargo test --locked --workspace --test cli --quiet -- $(QUICK)

test: export FABCHECK_LIBFABRICS ?= $(call prefixes,/lib)
test: SHELL := /bin/bash
test: .SHELLFLAGS := -o pipefail -c
test: $(VENV)/ready payloads
	cargo test --locked --workspace --no-fail-fast | tee target/cargo-test.log
	VIRTUAL_ENV="$(abspath $(VENV))" $(VENV)/bin/maturin develop --locked --quiet
	$(VENV)/bin/pytest -rs --junit-xml target/pytest.xml tests/python tests/browser

lint: $(VENV)/ready payloads
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

payloads: deps
	@echo "Building the programs that fabcheck embeds. The first time takes a few minutes."
	@scripts/build-payloads "$$(rustc --print host-tuple)" "$${CARGO_TARGET_DIR:-target}/payloads"

deps:
	@scripts/install-deps build

test-deps:
	@scripts/install-deps test

$(VENV)/ready: pyproject.toml | test-deps
	@echo "Installing with pip, into $(VENV): the Python package's dependencies, and its tools"
	python3 -m venv $(VENV)
	$(VENV)/bin/python -c 'import tomllib; project = tomllib.load(open("$<", "rb"))["project"]; \
		print(*project["dependencies"], *project["optional-dependencies"]["dev"], sep="\n")' > $(VENV)/wanted.txt
	$(VENV)/bin/pip install --quiet --requirement $(VENV)/wanted.txt
	touch $@

libfabrics: $(LIBFABRICS)

target/libfabric/%:
	$(if $(CONDA),,$(error This needs micromamba, mamba or conda))
	@echo "Installing from conda-forge: libfabric $*"
	$(CONDA) create --quiet --yes --prefix "$(abspath $@)" --override-channels --channel conda-forge libfabric=$*

mpis: target/mpi/mpich target/mpi/openmpi

target/mpi/%:
	$(if $(CONDA),,$(error This needs micromamba, mamba or conda))
	@echo "Installing from conda-forge: $* with mpi4py"
	$(CONDA) create --quiet --yes --prefix "$(abspath $@)" --override-channels --channel conda-forge \
		$* mpi4py python=3.12 libfabric=2.6

ARCH = aarch64
AGENT_OPT_LEVEL = 3
agent:
	@scripts/install-deps $(ARCH)
	CARGO_PROFILE_PAYLOAD_OPT_LEVEL=$(AGENT_OPT_LEVEL) scripts/build-agent $(ARCH)

# A wheel for this machine's architecture, which also carries the programs for hosts of the other.
PROFILE = release
OTHER_ARCH := $(filter-out $(shell uname -m),x86_64 aarch64)
dist: $(VENV)/ready payloads
	$(MAKE) agent ARCH=$(OTHER_ARCH)
	rm -rf dist python/fabcheck/agents
	install -D -t python/fabcheck/agents/$(OTHER_ARCH) target/agents/$(OTHER_ARCH)/*
	PATH="$(abspath $(VENV))/bin:$$PATH" maturin build --locked --quiet --profile $(PROFILE) --auditwheel repair --out dist
	rm -r python/fabcheck/agents

target/old-glibc:
	$(if $(CONDA),,$(error This needs micromamba, mamba or conda))
	@echo "Installing from conda-forge: glibc 2.28"
	$(CONDA) create --quiet --yes --prefix "$(abspath $@)" --override-channels --channel conda-forge sysroot_linux-64=2.28
