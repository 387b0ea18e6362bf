#!/bin/sh
# Installs conda-forge's packages into a folder of their own, unless it holds just these. Options go to micromamba.
#
#   scripts/install-conda-packages.sh FOLDER PACKAGE...
set -eu
folder=$(realpath -m "$1")
shift
[ "$(cat "$folder/installed" 2>/dev/null)" != "$folder $*" ] || exit 0

if ! command -v micromamba >/dev/null; then
    echo "Install micromamba first. It is needed to install these from conda-forge: $*" >&2
    exit 1
fi
echo "Installing with micromamba into $folder: $*" >&2
rm -rf "$folder"
# With --quiet, it would not say why it fails.
micromamba create --yes --prefix "$folder" --override-channels --channel conda-forge "$@" >/dev/null
echo "$folder $*" >"$folder/installed"
