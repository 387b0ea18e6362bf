#!/bin/sh
# Installs what is missing, builds clreplay, captures a sample that has a bug, and bisects it to a finding.
set -eu
cd "$(dirname "$0")/.."

# PoCL and rusticl run on the CPU, so this needs no GPU.
scripts/install-packages.sh gcc libc6-dev make ocl-icd-opencl-dev pocl-opencl-icd mesa-opencl-icd
cargo build --release --locked
target=$(cd "${CARGO_TARGET_DIR:-target}" && pwd)
make --silent -C samples OUT="$target/samples"

PATH=$target/release:$PATH
export RUSTICL_ENABLE="${RUSTICL_ENABLE:-llvmpipe}"
cd "$target/samples"

# Shows a command, then runs it. It must end with the status given first.
step() {
    expected=$1
    shift
    printf '\n$ %s\n' "$*"
    status=0
    "$@" || status=$?
    if [ "$status" -ne "$expected" ]; then
        echo "quickstart: that should have exited with $expected, not $status" >&2
        exit 1
    fi
}

step 0 clreplay devices
printf '\nsamples/work_group.c works on PoCL and fails on rusticl. Capture the failure:\n'
step 1 env OCL_ICD_VENDORS=/etc/OpenCL/vendors/rusticl.icd clreplay capture -o work_group.cltrace -- ./work_group
printf '\nNow find it without the app. Exit status 1 means a finding:\n'
step 1 clreplay bisect work_group.cltrace
printf '\nThe executable is %s. To put it on your PATH: cargo install --path .\n' "$target/release/clreplay"
