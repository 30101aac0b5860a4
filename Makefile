# Options for go test, such as -race or -run=Prune.
TESTFLAGS ?=
# Options for the benchmark, such as -apps=2000 -peers=false, or -only=wide.
BENCHFLAGS ?=
# The image's version is the chart's. ENGINE may also be podman or buildah.
VERSION ?= $(shell awk '/^appVersion:/ {print $$2}' charts/trueup/Chart.yaml)
IMAGE ?= trueup:$(VERSION)
ENGINE ?= docker
# More options for the build, such as --platform linux/amd64,linux/arm64 --push.
IMAGEFLAGS ?=

.PHONY: help build image demo dev test bench lint generate clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-8s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/trueup
	CGO_ENABLED=0 go build -trimpath -o bin/trueup ./cmd/agent

image: ## Build the container image
	$(ENGINE) build --build-arg VERSION=$(VERSION) --tag $(IMAGE) $(IMAGEFLAGS) .

demo: build ## Show a push, hand edits, status, diff and a prune on a local control plane
	@hack/tools.sh cluster
	@go build -o bin/demo ./e2e/demo
	@bin/demo bin/trueup

dev: build ## Leave a control plane, a Git remote and the agent running, to play with
	@hack/tools.sh cluster
	@go build -o bin/demo ./e2e/demo
	@bin/demo -stay bin/trueup

test: ## Run the unit and end-to-end tests
	@hack/tools.sh cluster kustomize helm sops pod releases
	go test -count=1 -timeout 30m $(TESTFLAGS) ./cmd/... ./internal/...
	@# Only from inside a package does go test show what a passing run says it skipped.
	cd e2e && go test -count=1 -timeout 80m $(TESTFLAGS)

bench: build ## Time the agent beside the API server's floor, kubectl and Flux's library
	@hack/tools.sh cluster kustomize helm sops
	cd bench && go run . $(BENCHFLAGS)

# The linter's cache holds file paths. Shared with a second checkout, it reports that one's files, which no exclusion matches.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.tools/lint-cache
lint: ## Run go vet and golangci-lint
	@hack/tools.sh lint
	go vet ./...
	.tools/bin/golangci-lint run ./...
	cd bench && go vet ./... && ../.tools/bin/golangci-lint run ./...

generate: ## Write the values schema and config/ again, after a change to the chart or the settings
	@hack/tools.sh helm
	go run ./hack/generate

clean: ## Remove the binaries and the installed programs
	chmod -R u+w .tools 2>/dev/null || true
	rm -rf bin .tools
