#!/bin/sh
# Prints a directory that holds etcd, kube-apiserver and kubectl, and fetches them if need be.
set -eu

if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
	echo "$KUBEBUILDER_ASSETS"
	exit
fi

version=1.34.3
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-machines
conda=$cache/kubernetes-$version
mkdir -p "$cache"

if [ ! -e "$conda" ] && command -v micromamba >/dev/null; then
	echo "Fetching Kubernetes $version from conda-forge into $cache" >&2
	# The link appears only when all is there, so a stopped or parallel run does no harm.
	if micromamba create --quiet --yes --prefix "$conda.$$" --override-channels --channel conda-forge \
		"kubernetes-server=$version" "kubernetes-client=$version" etcd >&2; then
		[ -e "$conda" ] || ln -s "$conda.$$" "$conda"
	fi
fi

if [ -e "$conda" ]; then
	echo "$conda/bin"
else
	# These come without kube-controller-manager.
	go run sigs.k8s.io/controller-runtime/tools/setup-envtest@v0.25.3 use "${version%.*}.x" --bin-dir "$cache" --print path
fi
