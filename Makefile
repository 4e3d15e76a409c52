PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
SERVERS := .venv-servers
# Idle library threads must sleep, not spin. Hundreds of processes start, and must not each compile the source.
PYTEST := PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest --dist loadfile

.PHONY: install czi servers demo test quick lint benchmark constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed. If it has another name: make PYTHON=NAME"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Zeiss's reader has no wheel for Python 3.14. It needs a C++ compiler, cmake, libeigen3-dev and libzstd-dev.
czi: install
	CMAKE_TOOLCHAIN_FILE=$(CURDIR)/deployments/czi/toolchain.cmake \
		$(BIN)/pip install --quiet --constraint constraints.txt pylibczirw

# What the tests of Kubernetes and S3 run against. They skip without it.
servers: $(SERVERS)/bin/kube-apiserver

$(SERVERS)/bin/kube-apiserver:
	micromamba create --yes --quiet --prefix $(CURDIR)/$(SERVERS) --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd kustomize minio-server

demo: install
	$(BIN)/histo demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Three processes for two cores, since some tests mostly wait for a daemon. The longest files start first.
# ARGS=--random-order shuffles them.
test: lint
	$(PYTEST) --numprocesses 3 --no-loadscope-reorder $(ARGS)

quick: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(PYTEST) --numprocesses 2 -m 'not slow' $(ARGS)

benchmark: install
	$(BIN)/python -m benchmarks $(ARGS)

# Torch pins its own GPU libraries, which differ between platforms.
constraints:
	$(BIN)/pip freeze --exclude-editable | grep -viE '^(nvidia|cuda|triton)' > constraints.txt
