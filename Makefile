PYTHON ?= python3
BIN := .venv/bin
CUPY := 14.2.0
# Nothing here reads or fills the user's kernel cache.
export LOOPFOLD_CACHE_DIR :=

.PHONY: demo test test-slow fuzz fuzz-control-flow check packages stand-in gpu bench notebooks lab handouts

demo: .venv/installed
	$(BIN)/python examples/softmax.py

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m slow

fuzz: .venv/installed
	$(BIN)/python scripts/fuzz_rewrites.py $(OPTIONS)
	$(BIN)/python scripts/fuzz_control_flow.py

fuzz-control-flow: .venv/installed
	$(BIN)/python scripts/fuzz_control_flow.py $(OPTIONS)

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p loopfold
	$(BIN)/lint-imports

packages: .venv/installed
	$(BIN)/python scripts/check_packages.py

stand-in: .venv/installed .venv/cupy-$(CUPY)
	PYTHONPATH=.:.venv/cupy-$(CUPY) $(BIN)/python scripts/check_stand_in.py $(OPTIONS)

gpu:
	$(PYTHON) scripts/run_on_gpu.py

# glibc is told to keep freed memory, or the peers would pay for fresh pages and loopfold would not.
bench: .venv/installed .venv/peers
	MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=17179869184 MALLOC_ARENA_MAX=1 \
		$(BIN)/python benchmarks/run.py $(OPTIONS)

notebooks: .venv/installed
	$(BIN)/python scripts/run_notebooks.py

lab: .venv/installed .venv/lab
	$(BIN)/jupyter lab notebooks

handouts: .venv/installed
	$(BIN)/python scripts/write_handouts.py build/handouts

$(BIN)/python:
	$(PYTHON) -m venv .venv

# The source is byte-compiled, since the tests start many interpreters.
.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q adt translators backends loopfold
	touch $@

.venv/peers: pyproject.toml | .venv/installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@

# CuPy alone, with no CUDA library, where no test finds it.
.venv/cupy-$(CUPY): | .venv/installed
	$(BIN)/pip install --quiet --no-deps --no-compile --target $@ cupy-cuda13x==$(CUPY)

.venv/lab: pyproject.toml | .venv/installed
	$(BIN)/pip install --quiet --editable ".[lab]"
	touch $@
