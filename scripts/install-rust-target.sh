#!/bin/sh
# Installs Rust's standard library for another target, unless it is there.
#
#   scripts/install-rust-target.sh x86_64-pc-windows-gnu
set -eu
target=$1
[ ! -d "$(rustc --print target-libdir --target "$target")" ] || exit 0
rustup target add "$target"
