PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev,diffusers,rewrite,scenes
# Many tests keep only one core busy, so two processes of one thread each finish sooner than one of two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
NEWEST := .cache/newest
DEMO := $(BIN)/torchrun --standalone --nproc_per_node 2 evaluate.py
GPU_TARGETS := gpu gpu-checkpoints gpu-parity gpu-checks gpu-precision gpu-benchmark

.PHONY: install test parity lint demo lock newest compile-3.12 $(GPU_TARGETS)

# The set-up is redone when the dependencies change.
.venv/base: setup.cfg constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/extras: .venv/base
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@

install: .venv/extras

test: .venv/extras
	$(PYTEST) -m "not large"

parity: .venv/extras
	$(PYTEST) -m large

lint: .venv/extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest release of every library. torch's build and its CUDA libraries are left to each machine.
lock: .venv/base
	$(BIN)/pip install --quiet --dry-run --ignore-installed --report .venv/resolved.json --editable ".[$(EXTRAS)]"
	$(BIN)/python .ci/write_constraints.py .venv/resolved.json constraints.txt

# What `pip install .` gives today, without the constraints: the demo, decoding and generation.
newest:
	$(PYTHON) -m venv $(NEWEST)
	$(NEWEST)/bin/pip install --quiet --no-compile --upgrade --upgrade-strategy eager --editable ".[diffusers]" hypothesis pytest
	$(NEWEST)/bin/python evaluate.py --limit 1 --output_path $(NEWEST)/results
	$(NEWEST)/bin/pytest -q tests/test_video.py tests/test_pipelines.py::test_streamed_frames_equal_the_full_decode

# GPU hosts run the source tree on Python 3.12.
compile-3.12: export PYENV_VERSION = 3.12
compile-3.12:
	if python3.12 --version; then PYTHONPYCACHEPREFIX=.cache/bytecode python3.12 -m compileall -q vbench benchmarks examples tests evaluate.py; \
	else echo "Skipped: Python 3.12 is not installed."; fi

# The gate must reject the damaged run, which it says by exit code 1.
demo: .venv/base
	$(DEMO) --output_path results/demo --name clean
	$(DEMO) --output_path results/demo --name damaged --generator_args '{"flicker": 0.2, "drift": 0.7}'
	$(BIN)/vbench gate --baseline results/demo::clean --candidate results/demo::damaged \
		--report results/demo/report.html; test $$? -eq 1

# Every check and benchmark that needs a GPU, in four parts that also run alone. SOURCES names videos to cut the clips
# from, and VBENCH_PYTHON is the Python of a VBench install to time beside ours. Both are optional.
gpu: gpu-parity gpu-checks gpu-precision gpu-benchmark

$(GPU_TARGETS): export VBENCH_CACHE_DIR = $(CURDIR)/.cache/tests
GPU_PYTEST = VBENCH_TEST_DEVICE=cuda $(BIN)/python -m pytest --quiet -rA --show-capture=no
GPU_CLIPS = --device cuda --label "chair white chair" $(if $(SOURCES),--sources $(SOURCES))

gpu-checkpoints: .venv/extras
	$(BIN)/python tests/parity/make_checkpoints.py .cache/tests

gpu-parity: gpu-checkpoints
	$(GPU_PYTEST) tests/parity

gpu-checks: gpu-checkpoints
	$(GPU_PYTEST) tests/test_gpu.py

gpu-precision: gpu-checkpoints
	$(BIN)/python -m benchmarks.precision $(GPU_CLIPS) --precision auto half --shape small large

gpu-benchmark: gpu-checkpoints
	$(BIN)/python -m benchmarks.throughput $(GPU_CLIPS) $(if $(VBENCH_PYTHON),--vbench_python $(VBENCH_PYTHON))
