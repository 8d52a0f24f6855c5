# `make run` and `make test` install what they lack, and say so first.

export PATH := $(HOME)/.cargo/bin:$(PATH)

# conda-forge's libfabric builds, which the tests use besides the system's if they are there.
LIBFABRICS := target/libfabric/1.22 target/libfabric/2.6
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
space := $(subst ,, )
prefixes = $(subst $(space),:,$(addsuffix $1,$(abspath $(wildcard $(LIBFABRICS)))))

.PHONY: run deps test-deps test lint libfabrics install

run: deps
	cargo run --locked -- run suites/efa-runt.yaml --lab

deps:
	@scripts/install-deps build

test-deps:
	@scripts/install-deps test

test: export FABCHECK_LIBFABRIC_PREFIXES ?= $(call prefixes,)
test: export FABCHECK_LIBFABRICS ?= $(call prefixes,/lib)
test: test-deps
	cargo test --locked --workspace --no-fail-fast

lint: test-deps
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

libfabrics: $(LIBFABRICS)

target/libfabric/%:
	$(if $(CONDA),,$(error This needs micromamba, mamba or conda))
	@echo "Installing from conda-forge: libfabric $*"
	$(CONDA) create --quiet --yes --prefix "$(abspath $@)" --override-channels --channel conda-forge libfabric=$*

install: deps
	cargo install --locked --path .
