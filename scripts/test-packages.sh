#!/bin/sh
# Builds every package, then installs and tries each one. Arguments go to `cargo test`. It needs an x86-64 machine.
set -eu
cd "$(dirname "$0")/.."

scripts/package.sh
scripts/install-packages.sh bubblewrap ocl-icd-opencl-dev pocl-opencl-icd pipx python3-venv unzip
scripts/install-windows-tools.sh
scripts/install-conda-packages.sh target/glibc-2.28 sysroot_linux-64=2.28 python=3.12 pip pocl-cpu=7.1 pyopencl
cargo test --locked --test packages "$@"
