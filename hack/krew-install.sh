#!/bin/sh
# Installs what is in dist/ through krew. krew skips a plugin that it has, so that one goes first.
set -eu
cd "$(dirname "$0")/.."
export KREW_NO_UPGRADE_CHECK=1
root=${KREW_ROOT:-$HOME/.krew}

if [ -e "$root/receipts/machines.yaml" ]; then
	# krew's own uninstall needs an index, which a new or offline krew does not have.
	rm -rf "$root/receipts/machines.yaml" "$root/store/machines" "$root/bin/kubectl-machines"
fi
bin/kubectl-krew install --manifest=dist/machines.yaml --archive="$(echo dist/kubectl-machines_*.tar.gz)"
# The script must not go into krew's bin: with a stranger there and no plugin left, krew refuses to run.
echo 'For shell completion, see "kubectl machines completion --help".'
