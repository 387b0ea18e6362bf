#!/bin/sh
# Installs what the Arm tests need and is missing, builds everything for Linux on aarch64, then runs the crates' own tests
# and those in tests/arm/tests.txt. On another processor they run in a machine that qemu emulates.
#
#   scripts/test-arm.sh --build              only builds the executable and the crates
#   scripts/test-arm.sh TARGET [TEST...]     runs only these tests of tests/TARGET, or all of them. TARGET may be --lib
set -eu
cd "$(dirname "$0")/.."

target=aarch64-unknown-linux-gnu
scripts/install-rust-target.sh "$target"
if [ "$(uname -m)" = aarch64 ]; then
    scripts/install-packages.sh gcc libc6-dev
    install_drivers() { scripts/install-packages.sh make ocl-icd-opencl-dev pocl-opencl-icd mesa-opencl-icd oclgrind; }
    run_script() { sh -c "$(cat)"; }
else
    scripts/install-packages.sh gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
    install_drivers() { scripts/install-arm-root.sh; }
    run_script() { scripts/run-on-arm.sh; }
fi

cargo_test() { cargo test --workspace --locked --target "$target" "$@"; }

[ "${1-}" != --build ] || exec cargo build --workspace --locked --target "$target"

# Builds a target's executables, and prints the commands that run these tests of theirs.
commands_for() {
    if [ "$1" = --lib ]; then chosen="--lib --bins"; else chosen="--test $1"; fi
    shift
    # shellcheck disable=SC2086 # These are flags.
    executables=$(CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=realpath cargo_test $chosen)
    echo "$executables" | while read -r executable; do echo "run_tests '$executable' $*"; done
}

install_drivers
commands=$(
    if [ $# -gt 0 ]; then
        commands_for "$@"
    else
        commands_for --lib
        # shellcheck disable=SC2162,SC2086 # A backslash continues a line, which is a list.
        grep -v '^#' tests/arm/tests.txt | while read line; do [ -z "$line" ] || commands_for $line; done
    fi
)
printf '%s\n' '. tests/arm/run_tests.sh' "$commands" finish | run_script
