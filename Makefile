# The front door. CMake does the building, and scripts/install-deps.sh brings whatever this machine lacks.
SHELL := /bin/bash
MAKEFLAGS += --no-print-directory
.DEFAULT_GOAL := product
.NOTPARALLEL:

BUILD ?= build
JOBS ?= $(shell nproc)
# Chosen tests and benchmarks, as regular expressions.
TESTS ?= .
BENCH ?= .
PREFIX ?= /usr/local
ARCHITECTURES ?= 75 80 90 120

# Where in .deps conda-forge's toolchain is, if it is used.
export DEPS_FOLDER ?= toolchain
export PATH := $(CURDIR)/.deps/$(DEPS_FOLDER)/bin:$(PATH):$(CURDIR)/.deps/nvdisasm/bin
BUILD_TARGETS = cmake --build $(BUILD) --parallel $(JOBS) --target

.PHONY: product build configure open-mpi demo test test-no-namespaces test-gpu gpu-kit bench lint format install package clean help

product: configure ## The library, the commands and softgpu (the default)
	@$(BUILD_TARGETS) product

build: configure ## Those, the samples and the tests
	@$(BUILD_TARGETS) all

configure:
	@scripts/install-deps.sh build
	@scripts/configure.sh $(BUILD)

demo: configure ## Checkpoint a sample in the middle of its kernel, kill it, restart it, compare
	@$(BUILD_TARGETS) product monte_carlo_program
	@scripts/demo.sh $(BUILD)

open-mpi: ## Install Open MPI if it is missing, so that the next build supports MPI jobs
	@scripts/install-deps.sh mpi

test: open-mpi build ## Every test that needs no GPU; TESTS=REGEX picks some
	@scripts/install-deps.sh test
	@TEST_REAL_DRIVER=$(CURDIR)/.deps/compat/cuda-compat/libcuda.so.1 \
	  ctest --test-dir $(BUILD) --parallel $(JOBS) --tests-regex '$(TESTS)' --no-tests=error \
	  --output-on-failure --output-junit test-results.xml

test-no-namespaces: ## The same where namespaces are forbidden, as under Docker's default profile
	@TEST_NO_NAMESPACES=1 $(MAKE) test

test-gpu: ## The demo and the scenarios on this machine's GPU
	@source scripts/gpu.sh; architecture=$$(gpu_architecture) || \
	  { echo 'No NVIDIA GPU was found on this machine (nvidia-smi lists none), so nothing was tested.' >&2; exit 1; }; \
	  $(MAKE) gpu-kit ARCHITECTURES=$$architecture
	@$(BUILD)/hkc-gpu-kit/run --out $(BUILD)/hkc-gpu-results

gpu-kit: configure ## Those and more, compiled and packed for another machine; ARCHITECTURES="80 90" picks its GPUs
	@cmake -B $(BUILD) --log-level=WARNING -DHKC_KIT_ARCHITECTURES="$$(echo $(ARCHITECTURES) | tr ' ' ';')" >/dev/null
	@$(BUILD_TARGETS) product scenario_test samples_bench kit_questions kit_programs
	@scripts/pack-gpu-kit.sh $(BUILD)

bench: open-mpi configure ## Every benchmark; BENCH=REGEX picks some
	@$(BUILD_TARGETS) benchmarks
	@scripts/run-benchmarks.sh $(BUILD) '$(BENCH)'

lint: open-mpi configure ## Formatting and static checks
	@scripts/install-deps.sh lint
	@scripts/lint.sh check $(BUILD) $(JOBS)

format: ## Reformat the sources in place
	@scripts/install-deps.sh lint
	@scripts/lint.sh format

install: product ## Install into PREFIX (default /usr/local), under DESTDIR if that is set
	@prefix='$(PREFIX)'; cmake --install $(BUILD) --prefix "$$(realpath -ms "$${prefix/#\~/$$HOME}")" >/dev/null
	@echo 'installed into $(DESTDIR)$(PREFIX)'

# Unless that is the toolchain already, conda-forge's gets folders of its own, so that other builds stay as they are.
PACKED = $(if $(filter system,$(DEPS))$(wildcard .deps/toolchain),$(BUILD),$(BUILD)/portable)
package: open-mpi ## A wheel, .tar.gz, .deb and .rpm in BUILD/packages, for glibc 2.28; with DEPS=system, for this machine's
	@$(MAKE) product BUILD=$(PACKED) $(if $(filter $(BUILD),$(PACKED)),,DEPS=conda DEPS_FOLDER=portable)
	@scripts/install-deps.sh package
	@PATH=$$PATH:$(CURDIR)/.deps/portable/bin scripts/package.sh $(PACKED) $(BUILD)/packages

clean: ## Remove the build folder; .deps stays
	rm -rf $(BUILD)

help: ## This list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-20s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Runs too long for `make test`, each declared beside its tests.
-include $(wildcard tests/*/long.mk tests/unit/*/long.mk)
