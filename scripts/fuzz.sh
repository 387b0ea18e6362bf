#!/bin/sh
# Fuzzes the readers of traces and of kernel source, and the rewriter. Needs a C++ compiler and
# `cargo install --locked cargo-fuzz`.
#
#   scripts/fuzz.sh [SECONDS [TARGET...]]    900 seconds each by default, of `trace`, `source` and `rewrite`
#
# Traces and kernels that you copy into .fuzz/corpus/TARGET/ are starting points too. What fails is saved under
# .fuzz/artifacts/TARGET/, as an ordinary trace or source file.
set -eu
cd "$(dirname "$0")/.."

seconds=${1:-900}
[ $# -gt 1 ] || set -- "$seconds" trace source rewrite
shift

mkdir -p .fuzz/corpus/trace .fuzz/corpus/source .fuzz/corpus/rewrite
cp tests/compatibility/*.cltrace .fuzz/corpus/trace/
cp tests/fuzz/*.cl .fuzz/corpus/source/
cp tests/fuzz/*.cl .fuzz/corpus/rewrite/
# The product's dependencies are fuzzed at the versions that it ships with.
cp Cargo.lock .fuzz/

for target; do
    # Without a sanitizer this builds on stable Rust, and fits the address space that the limits are stated for.
    cargo fuzz build --fuzz-dir .fuzz --sanitizer none --codegen-units 8 "$target"
    (
        # shellcheck disable=SC3045 # dash, bash and busybox all have -v.
        ulimit -v 4000000
        cargo fuzz run --fuzz-dir .fuzz --sanitizer none --codegen-units 8 "$target" -- \
            -max_total_time="$seconds" -timeout=20 -rss_limit_mb=3000 -max_len=262144 -print_final_stats=1
    )
done
