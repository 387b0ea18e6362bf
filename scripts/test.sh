#!/bin/sh
# Installs what the tests need and is missing, then runs them. Arguments go to `cargo test`.
set -eu
cd "$(dirname "$0")/.."

scripts/install-packages.sh gcc libc6-dev make cmake clang gdb \
    ocl-icd-opencl-dev pocl-opencl-icd mesa-opencl-icd oclgrind \
    ffmpeg python3-numpy python3-pyopencl chromium chromium-driver libxml2-utils \
    bubblewrap flatpak tmux git openssh-server openssh-client tcsh fish
# The package gcc-multilib, without a version, would remove the compiler for Arm.
[ "$(uname -m)" != x86_64 ] || scripts/install-packages.sh "gcc-$(gcc -dumpversion)-multilib"
scripts/install-intel-runtime.sh
cargo test --workspace --locked --no-fail-fast "$@"
