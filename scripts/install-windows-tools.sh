#!/bin/sh
# Installs what the Windows tests need into a folder, unless it is there. It takes 1.6 GB, and needs micromamba.
#
#   scripts/install-windows-tools.sh [FOLDER]    $CLREPLAY_WINDOWS_TOOLS by default, or else target/windows
#
# On Linux, it installs Debian's Wine and MinGW, and `. FOLDER/env` lets you run Windows programs by hand.
# On Windows, run it as administrator in MSYS2, with the packages that the workflow names. There it registers a driver and a
# layer for the whole machine, so it is meant for a test machine.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(realpath -m "${1:-${CLREPLAY_WINDOWS_TOOLS:-$root/target/windows}}")
cd "$root"

driver=2026.2.1
old_loader=2021.4.0
python=3.12
apps="pyopencl==2026.1.5 opencv-python-headless==4.14.0.94 numpy==2.2.6"

if [ "$(uname -s)" = Linux ]; then
    scripts/install-packages.sh wine wine64 python3-pip unzip opencl-c-headers \
        gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32 gcc-mingw-w64-i686-win32
    tools=x86_64-w64-mingw32-
    pip() { /usr/bin/python3 -m pip "$@"; }
    windows_path() { printf 'Z:%s\n' "$1" | tr / "\\\\"; }
    reg() { wine reg "$@"; }
else
    tools=
    windows_path() { cygpath --windows "$1"; }
    reg() { MSYS2_ARG_CONV_EXCL='*' reg.exe "$@"; }
fi

stamp=$({ echo "$folder" && cat scripts/install-windows-tools.sh tests/harness/c/*.c; } | cksum)
[ "$(cat "$folder/installed" 2>/dev/null)" != "$stamp" ] || exit 0
mkdir -p "$folder"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

windows_pip() {
    pip "$@" --quiet --disable-pip-version-check --only-binary :all: --platform win_amd64 --python-version "$python"
}

# Runs a function that fills the folder NAME, unless that already holds VERSION.
part() {
    name=$1 version=$2
    [ "$(cat "$folder/$name/installed" 2>/dev/null)" != "$version" ] || return 0
    rm -rf "${folder:?}/$name"
    "$3" "$folder/$name"
    echo "$version" >"$folder/$name/installed"
}

install_driver() {
    echo "Installing Intel's Windows driver $driver into $1, under Intel's licence" >&2
    windows_pip download --dest "$work/driver" "intel-opencl-rt==$driver"
    for wheel in "$work"/driver/intel_opencl_rt-* "$work"/driver/tbb-* "$work"/driver/tcmlib-*; do
        unzip -q -j "$wheel" '*.data/data/Library/bin/*' -d "$1"
    done
}

install_old_loader() {
    windows_pip download --dest "$work/old" --no-deps "intel-opencl-rt==$old_loader"
    unzip -q -j "$work"/old/*.whl '*.data/data/Library/bin/OpenCL.dll' -d "$1"
}

install_python() {
    scripts/install-conda-packages.sh "$1" --platform win-64 "python=$python" pip
    # For another platform, micromamba unpacks pure Python packages where Linux would look for them.
    [ ! -d "$1/lib/python$python/site-packages" ] || cp -R "$1/lib/python$python/site-packages" "$1/Lib"
    [ "$(uname -s)" != Linux ] || rm -rf "${1:?}/lib"
    # shellcheck disable=SC2086 # The list is split on purpose.
    windows_pip install --root-user-action ignore --no-compile --target "$1/Lib/site-packages" $apps
}

install_wine_prefix() {
    wine wineboot --init
    wine winecfg -v win10
    # With no debugger, an unhandled exception ends the process with its code.
    reg add 'HKLM\SOFTWARE\Microsoft\Windows NT\CurrentVersion\AeDebug' /v Debugger /d '' /f
    [ -d "$1/drive_c" ]
} >/dev/null 2>&1 </dev/null

part driver "$driver" install_driver
part old-loader "$old_loader" install_old_loader
part python "$python $apps" install_python

mkdir -p "$folder/include" "$folder/lib"
# The system's other headers are not for MinGW, so these get a folder of their own.
cp -R "${MINGW_PREFIX:-/usr}/include/CL" "$folder/include"
{
    printf 'LIBRARY OpenCL.dll\nEXPORTS\n'
    "${tools}objdump" -p "$folder/driver/OpenCL.dll" | sed -n 's/^[[:space:]]*\[.* \(cl[A-Z][A-Za-z0-9]*\)\r\?$/\1/p'
} >"$folder/lib/OpenCL.def"
(cd "$folder/lib" && "${tools}dlltool" -d OpenCL.def -l libOpenCL.a -y libOpenCL-delayed.a)

compile() { "${tools}gcc" -O1 -Wall -Wextra -s -isystem "$folder/include" "$@"; }
compile -shared -o "$folder/lib/layer_list.dll" tests/harness/c/layer_list.c
compile -municode -o "$folder/lib/exit_code.exe" tests/harness/c/exit_code.c

if [ "$(uname -s)" = Linux ]; then
    cat >"$folder/env" <<ENV
export CLREPLAY_WINDOWS_TOOLS='$folder'
export WINEPREFIX='$folder/prefix'
export WINEPATH='$(windows_path "$folder/driver")'
export WINEDEBUG=-all
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe=;opencl=n;ucrtbase=n,b'
export LC_ALL=C.UTF-8
ENV
    # shellcheck source=/dev/null
    . "$folder/env"
    part prefix "$(wine --version)" install_wine_prefix
    # Under Wine 8, this module ends any Python that asks which Windows it is on, as pip does. Python does without it.
    rm -f "$folder/python/DLLs/_wmi.pyd"
    system=$folder/prefix/drive_c/windows/system32
    cp --remove-destination "$folder/driver/OpenCL.dll" "$system/opencl.dll"
    compile -shared -o "$system/bcryptprimitives.dll" tests/harness/c/bcryptprimitives.c
fi

register() {
    reg add "HKLM\\SOFTWARE\\Khronos\\OpenCL\\$1" /v "$(windows_path "$2")" /t REG_DWORD /d 0 /f >/dev/null 2>&1 </dev/null
}
register Vendors "$folder/driver/intelocl64.dll"
register Layers "$folder/lib/layer_list.dll"
echo "$stamp" >"$folder/installed"
