#!/bin/sh
# Installs what the Windows tests need and is missing, builds clreplay.exe, then runs the crates' own tests and those in
# tests/windows. On Linux they run under Wine. With arguments, only tests/windows runs, and they go to it.
set -eu
cd "$(dirname "$0")/.."

target=x86_64-pc-windows-gnu
scripts/install-rust-target.sh "$target"
scripts/install-windows-tools.sh

# Always with --workspace, as in test.sh, so that the crates get the same features and are built once.
cargo_test() { cargo test --workspace --locked "$@"; }

if [ "$(uname -s)" = Linux ]; then
    # Traces cross to the Linux executable and back.
    scripts/install-packages.sh gcc libc6-dev make cmake ocl-icd-opencl-dev pocl-opencl-icd ffmpeg \
        chromium chromium-driver
    # shellcheck source=/dev/null
    . "${CLREPLAY_WINDOWS_TOOLS:-target/windows}/env"
    export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
    windows_tests() { cargo_test --test windows -- "$@"; }
else
    windows_tests() { cargo_test --target "$target" --test windows -- --skip linux --skip wine "$@"; }
fi

# This builds clreplay.exe too.
cargo_test --target "$target" --test windows --no-run
status=0
[ $# -gt 0 ] || cargo_test --target "$target" --lib --bins --no-fail-fast || status=$?
windows_tests "$@"
exit "$status"
