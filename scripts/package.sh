#!/bin/sh
# Builds packages into target/package, on Debian or Ubuntu with micromamba. docs/install.md describes them.
#
#   scripts/package.sh               for all three targets
#   scripts/package.sh TARGET...     x86_64-unknown-linux-gnu, aarch64-unknown-linux-gnu or x86_64-pc-windows-gnu
#   scripts/package.sh EXECUTABLE    a .deb and a tarball of a Linux executable that is already built, with no check
set -eu
given=
[ ! -f "${1:-}" ] || given=$(realpath "$1")
cd "$(dirname "$0")/.."
umask 022

scripts/install-packages.sh dpkg-dev python3 python3-wheel zip
target_folder=$(realpath -m "${CARGO_TARGET_DIR:-target}")
out=$target_folder/package build=$target_folder/package-build
version=$(cargo pkgid --locked | sed 's/.*[#@]//')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$out"

# The functions below read $target, $processor and $executable, and work in $work.

add_licences() {
    install -D -m 644 -t "$1" LICENSE-APACHE LICENSE-MIT
    python3 scripts/package/licences.py "$target" >"$1/LICENSE-THIRD-PARTY"
}

add_documents() {
    add_licences "$1"
    cp -R README.md docs samples "$1"
}

# Fills $work/root/usr. The arguments are the command that runs the executable.
fill_usr() {
    usr=$work/root/usr
    "$@" manual "$work/manual"
    install -D "$executable" "$usr/bin/clreplay"
    install -D -m 644 -t "$usr/share/man/man1" "$work"/manual/man/*.1
    gzip -9 -n "$usr"/share/man/man1/*.1
    install -D -m 644 "$work/manual/completions/clreplay.bash" "$usr/share/bash-completion/completions/clreplay"
    install -D -m 644 -t "$usr/share/zsh/vendor-completions" "$work/manual/completions/_clreplay"
    install -D -m 644 -t "$usr/share/fish/vendor_completions.d" "$work/manual/completions/clreplay.fish"
    add_documents "$usr/share/doc/clreplay"
    install -m 644 LICENSE-MIT "$usr/share/doc/clreplay/copyright"
}

make_tarball() {
    name=clreplay-$version-$processor-linux
    tar -C "$work/root" --owner 0 --group 0 --transform "s/^usr/$name/" -czf "$out/$name.tar.gz" usr
}

# The argument lists the packages that it depends on.
make_deb() {
    mkdir -p "$work/root/DEBIAN"
    cat >"$work/root/DEBIAN/control" <<CONTROL
Package: clreplay
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The clreplay developers
Section: devel
Priority: optional
Installed-Size: $(du -sk "$work/root/usr" | cut -f 1)
Depends: $1
Recommends: ocl-icd-libopencl1 | libopencl1
Suggests: pocl-opencl-icd, oclgrind, gdb, cvise
Description: record and replay for OpenCL
 Captures an unmodified application's OpenCL calls, replays them on another
 device, and finds the first call that fails or gives a different result.
CONTROL
    dpkg-deb --root-owner-group -Zxz --build "$work/root" "$out" >/dev/null
}

make_zip() {
    name=clreplay-$version-$processor-windows
    install -D -t "$work/$name" "$executable"
    add_documents "$work/$name"
    rm -f "$out/$name.zip"
    (cd "$work" && zip -q -r -9 -X "$out/$name.zip" "$name")
}

# The argument is the platform's tag. pip puts a wheel's "scripts" on the PATH as they are, so no Python is involved.
make_wheel() {
    info=$work/wheel/clreplay-$version.dist-info
    install -D -t "$work/wheel/clreplay-$version.data/scripts" "$executable"
    add_licences "$info/licenses"
    cat - README.md >"$info/METADATA" <<METADATA
Metadata-Version: 2.4
Name: clreplay
Version: $version
Summary: Record and replay for OpenCL: find the first call that goes wrong on another device
License-Expression: MIT OR Apache-2.0
License-File: LICENSE-APACHE
License-File: LICENSE-MIT
License-File: LICENSE-THIRD-PARTY
Description-Content-Type: text/markdown

METADATA
    printf 'Wheel-Version: 1.0\nGenerator: package.sh\nRoot-Is-Purelib: false\nTag: py3-none-%s\n' "$1" >"$info/WHEEL"
    /usr/bin/python3 -m wheel pack --dest-dir "$out" "$work/wheel" >/dev/null
}

package() {
    target=$1 processor=${1%%-*} work=$scratch/$1
    case $target in
    x86_64-pc-windows-gnu)
        executable=$(scripts/package/build.sh "$target" "$build")
        make_zip
        make_wheel win_amd64
        ;;
    "$(uname -m)-unknown-linux-gnu")
        executable=$(scripts/package/build.sh "$target" "$build")
        fill_usr "$executable"
        make_tarball
        make_wheel "manylinux_2_28_$processor"
        make_deb 'libc6 (>= 2.28), libgcc-s1 | libgcc1'
        ;;
    x86_64-unknown-linux-gnu | aarch64-unknown-linux-gnu)
        scripts/install-packages.sh qemu-user
        executable=$(scripts/package/build.sh "$target" "$build")
        gcc=$build/gcc-$processor/bin/$processor-conda-linux-gnu-gcc
        libgcc=$("$gcc" -print-file-name=libgcc_s.so.1)
        fill_usr "qemu-$processor" -L "$("$gcc" -print-sysroot)" -E "LD_PRELOAD=$libgcc" "$executable"
        make_tarball
        make_wheel "manylinux_2_28_$processor"
        ;;
    *)
        echo "package.sh: $target is neither one of the three targets nor a file" >&2
        exit 2
        ;;
    esac
}

if [ -n "$given" ]; then
    executable=$given processor=$(uname -m) target=$(uname -m)-unknown-linux-gnu work=$scratch
    version=$("$executable" --version | cut -d ' ' -f 2)
    fill_usr "$executable"
    make_tarball
    # dpkg-shlibdeps insists on being inside a source package.
    mkdir "$work/debian" "$work/root/DEBIAN"
    touch "$work/debian/control"
    libraries=$(cd "$work" && dpkg-shlibdeps -O root/usr/bin/clreplay)
    make_deb "${libraries#shlibs:Depends=}"
else
    [ $# -gt 0 ] || set -- x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu x86_64-pc-windows-gnu
    for each in "$@"; do package "$each"; done
fi
ls "$out"/*
