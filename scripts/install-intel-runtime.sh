#!/bin/sh
# Installs Intel's CPU runtime into target/intel, from Intel's wheels, unless it is there. It takes 830 MB.
# No driver in Debian has SPIR-V, USM, pipes or queues on the device.
set -eu
cd "$(dirname "$0")/.."

version=2026.2.1
folder=target/intel
[ "$(cat "$folder/installed" 2>/dev/null)" != "$version" ] || exit 0

scripts/install-packages.sh python3-venv
echo "Installing Intel's CPU runtime $version into $folder, under Intel's licence" >&2
rm -rf "$folder"
/usr/bin/python3 -m venv "$folder"
# The runtime needs the compiler's libraries, but its wheel does not say so.
"$folder/bin/pip" install --quiet --only-binary :all: "intel-opencl-rt==$version" "intel-cmplr-lib-rt==$version"
echo "$version" >"$folder/installed"
