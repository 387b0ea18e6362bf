#!/bin/sh
# Installs Rust's standard library for another target, unless it is there. Where rustup cannot add it, this builds it
# from conda-forge's copy of its source, and puts it where rustup would.
#
#   scripts/install-rust-target.sh x86_64-pc-windows-gnu
set -eu
target=$1
libraries=$(rustc --print target-libdir --target "$target")
[ ! -d "$libraries" ] || exit 0
if rustup target add "$target"; then exit 0; fi

echo "Building Rust's standard library into $libraries. Delete that folder before rustup adds the target." >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$(dirname "$0")/install-conda-packages.sh" "$work/source" --no-deps "rust-src=$(rustc --version | cut -d ' ' -f 2)"
source=$work/source/lib/rustlib/src/rust/library
cd "$work"
cargo new --quiet --lib --vcs none empty
export RUSTC_BOOTSTRAP=1
# The bitcode is for release builds, which optimise at link time.
__CARGO_TESTS_ONLY_SRC_ROOT=$source RUSTFLAGS=-Cembed-bitcode=yes cargo build --quiet --release \
    -Zbuild-std=std,panic_abort,test --manifest-path empty/Cargo.toml --target "$target" --target-dir built
mkdir lib
find "built/$target/release/deps" -name '*.rlib' ! -name 'libempty-*' -exec mv -t lib {} +
if [ "$target" = x86_64-pc-windows-gnu ]; then
    for object in rsbegin rsend; do
        rustc --target "$target" --emit obj -o "lib/$object.o" "$source/rtstartup/$object.rs"
    done
fi
mkdir -p "$(dirname "$libraries")"
mv lib "$libraries"
