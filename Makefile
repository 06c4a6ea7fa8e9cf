PYTHON ?= python3.15
VENV ?= .venv
# gensim's newest wheel is for Python 3.13, so the peers have an environment of their own.
PEER_PYTHON ?= python3.13
export PEER_VENV ?= .venv-peers
# The recipes' libraries take 6 GB, mostly for PyTorch, so they stay out of VENV.
RECIPE_VENV ?= .venv-recipes
POSTGRES ?= $(RECIPE_VENV)/postgres
# The libraries that import gensim take 1.1 GB, and Numba needs an older NumPy than ours.
CLIENT_VENV ?= .venv-clients
BIN := $(VENV)/bin
COMPILED := $(shell find w2v csrc -name '*.pyx' -o -name '*.pxd' -o -name '*.h' -o -name '*.cpp')

.PHONY: install peers demo test test-gensim test-recipes test-install test-kernels lint reference \
	test-clients fuzz bench clean

install: $(VENV)/installed

# The demo needs no test tools. An install with them serves it too.
$(VENV)/installed: EXTRAS := test,lint
$(VENV)/demo-ready: EXTRAS := plot
$(VENV)/installed $(VENV)/demo-ready: pyproject.toml setup.py $(COMPILED)
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/demo-ready

peers: $(PEER_VENV)/installed

$(PEER_VENV)/installed:
	$(PEER_PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/pip install --quiet --only-binary=:all: 'gensim>=4.4'
	touch $@

# make demo [CORPUS=path-or-URL] [QUESTIONS=questions-words.txt]
demo: $(VENV)/demo-ready
	$(BIN)/python -m scripts.demo

test: install
	$(BIN)/pytest -q --numprocesses logical --maxprocesses 8 --dist loadfile

# make test-gensim [PEER_PYTHON=python3.13]
test-gensim: install peers
	$(BIN)/pytest -q tests/gensim/test_*.py

# w2v itself is imported from this directory, where `install` has compiled it.
$(RECIPE_VENV)/installed: pyproject.toml tests/recipes/requirements.txt
	$(PYTHON) -m venv $(RECIPE_VENV)
	$(RECIPE_VENV)/bin/pip install --quiet --only-deps .
	$(RECIPE_VENV)/bin/pip install --quiet --requirement tests/recipes/requirements.txt
	touch $@

$(POSTGRES)/bin/initdb:
	micromamba create --quiet --yes --prefix $(abspath $(POSTGRES)) --override-channels \
		--channel conda-forge postgresql pgvector

# make test-recipes [POSTGRES=/usr/lib/postgresql/18]
# Needs micromamba, unless POSTGRES names an installation that has pgvector.
test-recipes: install $(RECIPE_VENV)/installed $(POSTGRES)/bin/initdb
	PATH="$(abspath $(RECIPE_VENV)/bin):$(abspath $(BIN)):$(abspath $(POSTGRES)/bin):$$PATH" \
		pytest -q tests/recipes/test_*.py

$(CLIENT_VENV)/installed: pyproject.toml tests/clients/requirements.txt tests/clients/packages.txt
	$(PYTHON) -m venv $(CLIENT_VENV)
	$(CLIENT_VENV)/bin/pip install --quiet --only-deps .
	$(CLIENT_VENV)/bin/pip install --quiet --requirement tests/clients/requirements.txt
	$(CLIENT_VENV)/bin/pip install --quiet --no-deps --requirement tests/clients/packages.txt
	touch $@

test-clients: install $(CLIENT_VENV)/installed
	$(CLIENT_VENV)/bin/pytest -q tests/clients/test_*.py

# A stub lists only what Python code uses, and mypy reports a use of anything else.
STUBTEST := --mypy-config-file .ci/stubtest.ini --ignore-missing-stub --ignore-disjoint-bases
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/stubtest $(STUBTEST) $(subst /,.,$(basename $(shell find w2v -name '*.pyi')))

reference: install
	$(BIN)/python -m scripts.reference

test-install: install
	$(BIN)/python -m scripts.check_install

# Runs the kernels that this machine lacks. Needs an x86-64 machine with Debian's qemu-user and
# g++-aarch64-linux-gnu. QEMU has no AVX-512, so that kernel's 16-lane shape runs on SSE2.
# The neural kernels run in that shape too, in a build of their own.
DRIVER := -O3 -std=c++17 -ffp-contract=fast -static -Wno-psabi -DAS_PROGRAM -Icsrc \
	csrc/train/kernel.cpp tests/word2vec/kernel_driver.cpp -o build/kernels
EMULATED := sse2 qemu-x86_64 -cpu qemu64 build/kernels/x86, \
	avx2 qemu-x86_64 -cpu Haswell build/kernels/x86, \
	neon qemu-aarch64 build/kernels/arm, portable build/kernels/wide
test-kernels: install
	mkdir -p build/kernels
	x86_64-linux-gnu-g++ $(DRIVER)/x86
	x86_64-linux-gnu-g++ -DW2V_PORTABLE_LANES=16 $(DRIVER)/wide -O1
	aarch64-linux-gnu-g++ $(DRIVER)/arm
	KERNEL_PROGRAMS='$(EMULATED)' $(BIN)/pytest -q tests/word2vec/test_kernels.py
	CPPFLAGS='-DW2V_PORTABLE_LANES=16 -Wno-psabi' $(BIN)/python setup.py --quiet build \
		--build-base build/wide --build-lib build/wide/lib
	$(BIN)/pytest -q -o pythonpath=build/wide/lib tests/lm/neural/test_layers.py \
		tests/lm/neural/test_fitting.py

# make fuzz [FUZZ='--seconds 600 --seed 1']
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
fuzz: install
	CC=gcc CXX=g++ CXXFLAGS='$(SANITIZE)' LDFLAGS='$(SANITIZE)' \
		$(BIN)/python setup.py --quiet build --build-base build/fuzz --build-lib build/fuzz/lib
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		PYTHONPATH=build/fuzz/lib $(BIN)/python scripts/fuzz.py build/fuzz $(FUZZ)

# make bench CORPUS=text.txt [TOPICS=training] [QUESTIONS=questions-words.txt]
# Each topic's module in scripts/bench names any other variables that it reads.
bench: install peers
	$(BIN)/python -m scripts.bench $(CORPUS) $(TOPICS)

clean:
	rm -rf $(VENV) $(PEER_VENV) $(RECIPE_VENV) $(CLIENT_VENV) build dist out *.egg-info
	find w2v -name '*.so' -delete
