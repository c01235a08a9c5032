export CGO_ENABLED := 0
# A release needs it. With it on everywhere, all targets share one build cache.
export GOFLAGS += -trimpath
# Property tests draw the same cases on every run. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE := true

PREFIX ?= $(HOME)/.local
BENCH ?= .
CONCURRENT := ./pkg/plan ./pkg/remote ./pkg/host ./pkg/hetzner ./pkg/infra ./pkg/cmd/cluster
# make lint runs go vet, which takes minutes on a cold cache.
GO_TEST := go test -vet=off -count=1
ARCH ?= $(shell go env GOARCH)
LDFLAGS := -s -w $(if $(VERSION),-X github.com/kubectl-machines/kubectl-machines/pkg/cmd.version=$(VERSION))

.PHONY: help build install image demo test test-race lint docs bench e2e e2e-full dist krew-install check-pins
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64
RELEASES ?= https://github.com/kubectl-machines/kubectl-machines/releases/download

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
	@sh hack/etcd.sh > /dev/null
	$(GO_TEST) -timeout 30m ./...

test-race: ## Run the quick tests of the concurrent packages with the race detector, which needs a C compiler
	CGO_ENABLED=1 $(GO_TEST) -race -short -run '$(RUN)' $(CONCURRENT)

lint: bin/golangci-lint ## Run go vet and golangci-lint on all code
	go vet -tags e2e ./...
	bin/golangci-lint run

bin/golangci-lint: tools/go.mod
	go build -C tools -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

docs: ## Write the pages that come from the code
	go run ./hack/gendocs

bench: build ## Measure against baselines in the same run; BENCH=Migrate picks some
	@sh hack/assets.sh > /dev/null
	bash hack/e2e.sh bench '$(BENCH)'

e2e: build image bin/kubectl-krew ## Test on kind and on lab hosts; RUN=Name picks some
	bash hack/e2e.sh short '$(RUN)'

e2e-full: build image bin/kubectl-krew ## The same, and the slow scenarios
	bash hack/e2e.sh full '$(RUN)'

dist: ## Write a release into dist/: VERSION=vX.Y.Z [PLATFORMS=os/arch,...]
	go run ./hack/dist -version '$(VERSION)' -platforms '$(PLATFORMS)' -url '$(RELEASES)'

krew-install: bin/kubectl-krew ## Build for this computer, and install through krew
	$(MAKE) dist VERSION=$(or $(VERSION),v0.0.0-dev) PLATFORMS=$(shell go env GOOS)/$(shell go env GOARCH)
	sh hack/krew-install.sh

bin/kubectl-krew: tools/krew/go.mod
	go build -C tools/krew -o ../../bin/kubectl-krew sigs.k8s.io/krew/cmd/krew

check-pins: ## Download each pinned add-on manifest, and check its hash; FROM=URL tries a mirror
	go run ./hack/checkpins '$(FROM)'
