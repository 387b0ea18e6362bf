#!/bin/sh
# Boots the system that scripts/install-arm-root.sh makes, under qemu, and runs the shell script on standard input in it.
# That starts in the checkout, which lies where it does here, as does the target folder. The machine has no network.
#
#   echo 'getconf PAGESIZE' | scripts/run-on-arm.sh
set -eu
cd "$(dirname "$0")/.."

job=$(mktemp -d)
trap 'rm -rf "$job"' EXIT
pwd -P >"$job/checkout"
realpath "${CARGO_TARGET_DIR:-target}" >"$job/target"
# shellcheck disable=SC2016 # The other machine expands this.
{ echo 'cd "$(cat /job/checkout)"' && cat; } >"$job/command"

share() {
    echo "local,security_model=none,multidevs=remap,mount_tag=$1,path=$(echo "$2" | sed 's/,/,,/g')"
}

# This processor has 16 KiB pages, and neither SVE nor pointer authentication, which are slow to emulate. qemu can reuse
# its translations of a library only while that stays at one address, hence norandmaps.
qemu-system-aarch64 -machine virt,gic-version=3 -cpu neoverse-n1 -smp "$(nproc)" -m 4G \
    -nodefaults -display none -serial stdio -no-reboot \
    -kernel target/arm/kernel -initrd target/arm/initrd -append 'quiet loglevel=1 panic=-1 norandmaps mitigations=off init_on_alloc=0' \
    -virtfs "$(share root target/arm/root)" -virtfs "$(share job "$job")" \
    -virtfs "$(share checkout .)" -virtfs "$(share target "$(cat "$job/target")")" </dev/null
exit "$(cat "$job/status" || echo 125)"
