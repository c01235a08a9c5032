#!/bin/sh
# Prints the path of weed, the S3 server of the tests, and fetches it from conda-forge if need be.
set -eu

version=4.18
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kubectl-machines
conda=$cache/seaweedfs-$version

if [ ! -e "$conda" ]; then
	mkdir -p "$cache"
	# The link appears only when all is there, so a stopped or parallel run does no harm.
	micromamba create --quiet --yes --prefix "$conda.$$" --override-channels --channel conda-forge "seaweedfs=$version" >&2
	[ -e "$conda" ] || ln -s "$conda.$$" "$conda"
fi
echo "$conda/bin/weed"
