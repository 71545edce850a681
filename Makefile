PYTHON ?= python3
UV := .uv/bin/uv
BIN := .venv/bin
# --inexact keeps what another target, or the developer, has installed.
SYNC := $(UV) sync --quiet --locked --inexact --python .uv/bin/python
# To run fewer tests: make test TESTS="tests/core tests/io"
QUICK := -m "not slow" -n 2 --dist loadfile $(TESTS)
# What is quick enough as Python: the join, the scores, and each learner on one stream and one snapshot.
NO_JIT := $(addprefix tests/engine/,test_join.py test_clock.py metrics/test_pooling.py) \
	tests/engine/test_properties.py::test_answers_are_distributions_and_the_budget_holds \
	tests/compatibility/test_stored.py::test_a_snapshot_opens_whole_and_predicts_as_it_did \
	tests/compatibility/test_stored.py::test_its_waiting_rows_are_completed_and_its_finished_ones_known \
	-k "not (every_row_lives or roomy- or tight- or timeout-)"
# Where test-python and test-lowest keep their environments.
VENVS ?= .
# Some images set this, and each process that a test starts would then parse the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-bounds test-stock test-no-jit test-python test-lowest lint fuzz spark bench-env torch lach sf2el

demo: $(UV)
	$(SYNC) --no-default-groups --extra demo
	$(BIN)/belated demo

test: $(UV)
	$(SYNC)
	$(BIN)/pytest $(QUICK)

test-slow: $(UV)
	$(SYNC)
	$(BIN)/pytest -m slow

# With every index in compiled code checked. The variable does the same for any other target.
test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

# With numba as it comes, which is how belated runs on a release that it has not been tuned for.
test-stock:
	_BELATED_STOCK_NUMBA=1 $(MAKE) test

# With kernels run as Python, where NumPy checks each index and coverage tools see each line.
test-no-jit: $(UV)
	$(SYNC)
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest $(QUICK) $(if $(TESTS),,$(NO_JIT)) \
		-W "ignore:overflow encountered in scalar:RuntimeWarning"  # hashes wrap around

# On another Python: make test-python PYTHON=python3.13
test-python: VENV = $(VENVS)/.venv-$(shell $(PYTHON) -c "import sys; print(sys.implementation.cache_tag)")
test-python: $(UV)
	UV_PROJECT_ENVIRONMENT=$(VENV) $(UV) sync --quiet --locked --python $(PYTHON)
	$(VENV)/bin/pytest $(QUICK)

# With the oldest release of each dependency that pyproject.toml allows. uv.lock plays no part.
test-lowest: VENV = $(VENVS)/.venv-lowest
test-lowest: $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(VENV)
	$(UV) pip compile --quiet --python $(VENV) --resolution lowest-direct pyproject.toml \
		$(addprefix --extra=,demo kafka nats river serve sklearn) > $(VENV)/lowest.txt
	$(UV) pip install --quiet --python $(VENV) --constraints $(VENV)/lowest.txt --group test -e .
	$(VENV)/bin/pytest $(QUICK)

lint: $(UV)
	$(SYNC) --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make fuzz SECONDS=600 TARGETS="arff events"
fuzz: $(UV)
	$(SYNC) --group fuzz
	$(BIN)/python -m fuzz $(or $(SECONDS),60) $(TARGETS)

# Needs Java 17. Each test runs once: on the locked Spark, or on the floors of the extra.
# `make spark SLOW=1` adds the crash and the key that outgrows memory.
# pyspark comes as source, and most of its build would go on compressing jars.
spark: QUICK_BUILD = --config-settings-package=pyspark:--build-option=--compression=stored
spark: CHOSEN = $(if $(SLOW),,and not slow)
spark: $(UV)
	UV_PROJECT_ENVIRONMENT=.venv-spark $(SYNC) $(QUICK_BUILD) --no-default-groups --group test-spark
	$(UV) pip install --quiet $(QUICK_BUILD) --python .venv-spark --target .venv-spark/oldest \
		--no-deps --no-compile pyspark==3.5.0 py4j==0.10.9.7 pandas==2.2.2 pyarrow==18.0.0
	.venv-spark/bin/pytest tests/spark -m "not oldest_spark $(CHOSEN)"
	PYTHONPATH=$(CURDIR)/.venv-spark/oldest .venv-spark/bin/pytest tests/spark \
		-m "oldest_spark $(CHOSEN)"

bench-env: $(UV)
	$(SYNC) --group bench

# With pip, which can be pointed at a CPU build: the locked one brings gigabytes of CUDA.
torch: $(UV)
	$(SYNC)
	.uv/bin/pip --python $(BIN)/python install --quiet torch==2.13.0

# The LACH paper's experiments: make lach DATA=folder, or without DATA a quick check.
lach: torch
	$(SYNC) --group papers
	$(BIN)/python -m benchmarks.lach $(or $(DATA),--quick)

# The SF2EL poster's experiments, likewise.
sf2el: $(UV)
	$(SYNC) --group papers
	$(BIN)/python -m benchmarks.sf2el $(or $(DATA),--quick)

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet "uv>=0.9,<0.14"
