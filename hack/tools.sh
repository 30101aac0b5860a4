#!/usr/bin/env bash
# Installs the programs that the tests, the demo and the linter need into
# .tools/, at pinned versions, and links them into .tools/bin.
#
# usage: hack/tools.sh cluster|kustomize|helm|sops|pod|releases|lint ...
set -euo pipefail
cd "$(dirname "$0")/.."

KUBERNETES=1.34.3
ETCD=3.4.16
KUSTOMIZE=v5.8.3
HELM=v4.3.3
SOPS=v3.13.3
PROMETHEUS=2.34.0
BUBBLEWRAP=0.11.1
GOLANGCI_LINT=v2.16.0
# The released commits whose stored state the upgrade test opens.
RELEASES=(6d8cb69)
# setup-envtest has its own builds, and no kube-controller-manager.
SETUP_ENVTEST=v0.25.3
ENVTEST_KUBERNETES=1.34.1

tools=$PWD/.tools
mkdir -p "$tools/bin"
conda=$(command -v micromamba || command -v mamba || command -v conda || true)

link() { # DIR PROGRAM...
  local dir=$1 program
  shift
  for program; do
    if [ -x "$dir/$program" ]; then ln -sf "$dir/$program" "$tools/bin/$program"; fi
  done
}

# from_conda installs packages once, and prints where their programs are.
from_conda() {
  local prefix
  prefix=$tools/$(tr ' =' '_-' <<<"$*")
  if [ ! -e "$prefix/.complete" ]; then
    echo "Installing $* from conda-forge" >&2
    rm -rf "$prefix"
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return
    touch "$prefix/.complete"
  fi
  echo "$prefix/bin"
}

# from_go builds a program once, and links it. conda-forge lags behind the releases of these.
from_go() { # PACKAGE@VERSION PROGRAM [BUILD_FLAG...]
  local dir=$tools/$2-${1##*@}
  if [ ! -x "$dir/$2" ]; then
    echo "Building $1" >&2
    GOBIN=$dir go install "${@:3}" "$1"
  fi
  link "$dir" "$2"
}

# from_history builds the agent at a commit of this repository, as trueup-COMMIT.
from_history() { # COMMIT
  local program=$tools/bin/trueup-$1 source=$tools/source-$1
  if [ -x "$program" ]; then return; fi
  if ! git cat-file -e "$1^{commit}" 2>/dev/null; then
    echo "This clone lacks commit $1, which the upgrade test needs; run git fetch --unshallow" >&2
    return
  fi
  echo "Building Trueup at $1" >&2
  rm -rf "$source" && mkdir "$source"
  git archive "$1" | tar -x -C "$source"
  CGO_ENABLED=0 go -C "$source" build -trimpath -buildvcs=false -o "$program" ./cmd/agent
  rm -rf "$source"
}

for what; do
  case $what in
  cluster)
    if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
      continue # The tests look there first.
    elif [ -n "$conda" ]; then
      dir=$(from_conda "kubernetes-server=$KUBERNETES" "kubernetes-client=$KUBERNETES" "etcd=$ETCD")
    else
      from_go "sigs.k8s.io/controller-runtime/tools/setup-envtest@$SETUP_ENVTEST" setup-envtest
      dir=$("$tools/bin/setup-envtest" use "$ENVTEST_KUBERNETES" --bin-dir "$tools/envtest" --print path)
    fi
    link "$dir" etcd kube-apiserver kube-controller-manager kubectl
    ;;
  kustomize) from_go "sigs.k8s.io/kustomize/kustomize/v5@$KUSTOMIZE" kustomize ;;
  helm) from_go "helm.sh/helm/v4/cmd/helm@$HELM" helm -ldflags "-X helm.sh/helm/v4/internal/version.version=$HELM" ;;
  sops) from_go "github.com/getsops/sops/v3/cmd/sops@$SOPS" sops ;;
  pod)
    # What runs the chart's pod and scrapes it. Elsewhere the tests look on the PATH.
    if [ -n "$conda" ] && [ "$(uname -sm)" = "Linux x86_64" ]; then
      dir=$(from_conda "bubblewrap=$BUBBLEWRAP" "prometheus=$PROMETHEUS")
      link "$dir" bwrap prometheus
    fi
    ;;
  releases)
    for commit in "${RELEASES[@]}"; do from_history "$commit"; done
    ;;
  lint) from_go "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$GOLANGCI_LINT" golangci-lint ;;
  *)
    echo "usage: $0 cluster|kustomize|helm|sops|pod|releases|lint ..." >&2
    exit 2
    ;;
  esac
done
