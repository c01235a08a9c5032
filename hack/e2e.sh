#!/bin/bash
# Runs the tests or benchmarks that need kind or lab hosts: e2e.sh short|full|bench [PATTERN]
set -euo pipefail
cd "$(dirname "$0")/.."
mode=$1 pattern=${2:-.} lab=$PWD/e2e/lab/lab.sh

go_test() { go test -vet=off -tags e2e -count=1 -p 1 -timeout 6h "$@"; }
has_lab() { ((EUID == 0)) && command -v podman >/dev/null && command -v debootstrap >/dev/null; }

# build_old_release builds the release that left containerd 2 unable to pull, so that a test can repair its hosts.
# A shallow clone lacks the commit, and that test then skips.
build_old_release() {
	local commit=0d759a9 source
	local program=$PWD/bin/$commit/kubectl-machines
	[[ ! -x $program ]] || return 0
	git cat-file -e "$commit^{commit}" 2>/dev/null || return 0
	source=$(mktemp -d)
	git archive "$commit" | tar -x -C "$source"
	go build -C "$source" -o "$program" ./cmd/kubectl-machines
	rm -rf "$source"
}

case $mode in
bench) flags=(-run '^$' -bench "$pattern" -benchtime 1x) packages=(./e2e/bench) ;;
short) flags=(-v -short -run "$pattern") packages=(./e2e/kind ./e2e/hosts) ;;
full) flags=(-v -run "$pattern") packages=(./e2e/kind ./e2e/hosts) ;;
esac

if [[ $mode == bench ]] && ! has_lab; then
	go_test "${flags[@]}" "${packages[@]}" # Those that need hosts skip, and say so.
	exit
fi

if [[ $mode != bench ]]; then
	go_test -run "$pattern" ./e2e/demo
	if docker info &>/dev/null && timeout 600 docker pull --quiet "${KIND_IMAGE:=kindest/node:v1.34.3}"; then
		go build -C e2e/lab/tools/kind -o "$PWD/bin/" sigs.k8s.io/kind
		KIND_IMAGE=$KIND_IMAGE PATH=$PWD/bin:$(sh hack/assets.sh):$PATH go_test "${flags[@]}" ./e2e/kind
		packages=(./e2e/hosts)
		has_lab || { echo "The tests on SSH hosts did not run: they need the lab, as e2e/lab/README.md says." >&2 && exit; }
	fi
fi

has_lab || { echo "This needs Docker and internet, or the lab, as e2e/lab/README.md says." >&2 && exit 1; }
trap '"$lab" down' EXIT
"$lab" build
[[ $mode != full ]] || build_old_release
go mod download # There is no way out of the lab.
go_test -exec "'$lab' exec" "${flags[@]}" "${packages[@]}"
