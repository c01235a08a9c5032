#!/bin/sh
# Prints the path of the lab's etcd, and builds it if need be.
set -eu

module=$(dirname "$0")/../e2e/lab/tools/etcd
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-machines
program=$cache/etcd-$(cksum <"$module/go.sum" | cut -d' ' -f1)

if [ ! -e "$program" ]; then
	mkdir -p "$cache"
	# The program appears only when it is whole, so a stopped or parallel run does no harm.
	CGO_ENABLED=0 go build -C "$module" -trimpath -o "$program.$$" go.etcd.io/etcd/server/v3
	mv "$program.$$" "$program"
fi
echo "$program"
