#!/bin/sh
# Builds a .deb and a tarball, with man pages and shell completions, into target/package.
# An argument names an executable that is already built.
set -eu
executable=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
umask 022

scripts/install-packages.sh gcc libc6-dev dpkg-dev
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
if [ -z "$executable" ]; then
    cargo build --release --locked
    executable=$target/release/clreplay
fi
version=$("$executable" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$target/package"

usr=$work/root/usr
"$executable" manual "$work/manual"
install -D "$executable" "$usr/bin/clreplay"
install -D -m 644 -t "$usr/share/man/man1" "$work"/manual/man/*.1
gzip -9 -n "$usr"/share/man/man1/*.1
install -D -m 644 "$work/manual/completions/clreplay.bash" "$usr/share/bash-completion/completions/clreplay"
install -D -m 644 -t "$usr/share/zsh/vendor-completions" "$work/manual/completions/_clreplay"
install -D -m 644 -t "$usr/share/fish/vendor_completions.d" "$work/manual/completions/clreplay.fish"
install -D -m 644 -t "$usr/share/doc/clreplay" README.md LICENSE-APACHE LICENSE-MIT
cp -R docs samples "$usr/share/doc/clreplay"
install -m 644 LICENSE-MIT "$usr/share/doc/clreplay/copyright"

name=clreplay-$version-$(uname -m)-linux
tar -C "$work/root" --owner 0 --group 0 --transform "s/^usr/$name/" -czf "$target/package/$name.tar.gz" usr

# dpkg-shlibdeps insists on being inside a source package.
mkdir "$work/debian" "$work/root/DEBIAN"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$usr/bin/clreplay")
cat >"$work/root/DEBIAN/control" <<CONTROL
Package: clreplay
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The clreplay developers
Section: devel
Priority: optional
Installed-Size: $(du -sk "$usr" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}
Recommends: ocl-icd-libopencl1 | libopencl1
Suggests: pocl-opencl-icd, oclgrind, gdb, cvise
Description: record and replay for OpenCL
 Captures an unmodified application's OpenCL calls, replays them on another
 device, and finds the first call that fails or gives a different result.
CONTROL
dpkg-deb --root-owner-group --build "$work/root" "$target/package" >/dev/null
ls "$target"/package/*
