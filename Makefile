# Each target installs what it needs, through scripts/install-deps.

export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: build demo test test-torch test-cluster lint generate bench dist clean

build: ## the binary, ./rankwatch
	go build -o rankwatch .

demo: ## a server and four real MPI jobs: healthy, hung, crashed and slow
	@scripts/install-deps demo
	@$(MAKE) --no-print-directory build
	@scripts/demo/run ./rankwatch

test: ## all tests that need no root
	@scripts/install-deps test
	go test -count=1 -p 3 -timeout 20m ./...

test-torch: ## PyTorch and six versions of Python, from conda-forge; its last test needs root
	@scripts/install-deps torch
	scripts/test-torch

test-cluster: ## Slurm, Grid Engine, faults and packages; needs root
	@scripts/install-deps cluster
	scripts/test-cluster

lint: ## the linters, and a check that generated files match their sources
	@scripts/install-deps lint
	scripts/lint

generate: ## the generated files, all of which are committed
	go tool templ generate -path web
	go generate ./...
	collectors/probe/build.sh

bench: ## the figures of docs/performance.md
	@scripts/install-deps bench
	bench/run

dist: ## tarballs, .deb and .rpm for amd64 and arm64, in dist/
	@scripts/install-deps dist
	scripts/dist dist amd64 arm64

clean:
	rm -rf rankwatch dist .tools web/node_modules
