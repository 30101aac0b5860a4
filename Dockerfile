# The builder needs Go, a shell and CA certificates. The runtime needs nothing.
ARG BUILDER_IMAGE=golang:1.27
ARG RUNTIME_IMAGE=scratch
# An image with static sops and helm in /usr/local/bin. The default is the stage below.
ARG TOOLS_IMAGE=built-tools

# Go cross-compiles, so no platform needs emulation.
FROM --platform=$BUILDPLATFORM $BUILDER_IMAGE AS builder
WORKDIR /out/empty
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/trueup \
    -ldflags "-s -X github.com/trueup-dev/trueup/internal/cli.release=$VERSION" ./cmd/agent

FROM --platform=$BUILDPLATFORM $BUILDER_IMAGE AS built-tools
ARG TARGETOS
ARG TARGETARCH
ARG SOPS_VERSION=v3.13.3
ARG HELM_VERSION=v4.3.3
ENV CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH
# Each gets a module of its own, and so the dependencies that it was released with.
WORKDIR /sops
RUN go mod init sops && go get github.com/getsops/sops/v3/cmd/sops@$SOPS_VERSION && \
    go build -trimpath -ldflags -s -o /usr/local/bin/sops github.com/getsops/sops/v3/cmd/sops
WORKDIR /helm
RUN go mod init helm && go get helm.sh/helm/v4/cmd/helm@$HELM_VERSION && \
    go build -trimpath -ldflags "-s -X helm.sh/helm/v4/internal/version.version=$HELM_VERSION" -o /usr/local/bin/helm helm.sh/helm/v4/cmd/helm

FROM $TOOLS_IMAGE AS tools

FROM $RUNTIME_IMAGE
COPY --from=tools /usr/local/bin/sops /usr/local/bin/helm /usr/local/bin/
COPY --from=builder /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=builder --chown=65532:65532 /out/empty /var/cache/trueup
COPY --from=builder --chown=65532:65532 /out/empty /tmp
COPY --from=builder /out/trueup /usr/local/bin/trueup
ENV PATH=/usr/local/bin:/usr/bin:/bin XDG_CACHE_HOME=/var/cache
USER 65532:65532
ENTRYPOINT ["trueup"]
CMD ["run"]
