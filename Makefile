export CGO_ENABLED := 0
# Property tests draw the same cases on every run. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE := true

PREFIX ?= $(HOME)/.local
BENCH ?= .
ARCH ?= $(shell go env GOARCH)
LDFLAGS := -s -w $(if $(VERSION),-X github.com/kubectl-machines/kubectl-machines/pkg/cmd.version=$(VERSION))

.PHONY: help build install image demo test lint bench e2e

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

build: ## Build bin/kubectl-machines
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/kubectl-machines

install: build ## Copy the plugin and its completion to PREFIX/bin (default ~/.local/bin)
	mkdir -p '$(PREFIX)/bin'
	install bin/kubectl-machines '$(PREFIX)/bin'
	bin/kubectl-machines completion > '$(PREFIX)/bin/kubectl_complete-machines'
	chmod +x '$(PREFIX)/bin/kubectl_complete-machines'

image: ## Build the webhook's image, as dist/webhook-ARCH.tar
	mkdir -p dist
	GOOS=linux GOARCH=$(ARCH) go build -buildvcs=false -ldflags '-s -w' -o bin/webhook-$(ARCH) ./cmd/webhook
	go run ./hack/image -arch $(ARCH) -version '$(VERSION)' bin/webhook-$(ARCH) dist/webhook-$(ARCH).tar

demo: build ## Show the plugin at work on a local control plane; KEEP=1 leaves that up
	go build -o bin/ ./e2e/demo
	@bin/demo $(if $(filter-out 0,$(KEEP)),-keep)

test: ## Run the tests, on a real etcd and kube-apiserver
	@sh hack/assets.sh > /dev/null
	go test -count=1 -timeout 30m ./...

lint: bin/golangci-lint ## Run go vet and golangci-lint on all code
	go vet -tags e2e ./...
	bin/golangci-lint run

bin/golangci-lint: tools/go.mod
	go build -C tools -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

bench: ## Measure against baselines in the same run; BENCH=Migrate picks some
	go test -tags e2e -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./e2e/bench

e2e: ## Run the end-to-end tests
	go test -tags e2e -count=1 -p 1 -timeout 40m ./e2e/...
