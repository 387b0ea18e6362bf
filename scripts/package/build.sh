#!/bin/sh
# Builds the executable that goes into the packages for one target, checks its imports, and prints its path.
#
#   scripts/package/build.sh TARGET FOLDER    It keeps compilers and cargo's output in FOLDER.
set -eu
target=$1 folder=$2
cd "$(dirname "$0")/../.."

scripts/install-rust-target.sh "$target" >&2
scripts/install-packages.sh gcc libc6-dev binutils python3 >&2
case $target in
*-windows-gnu)
    scripts/install-packages.sh gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32 >&2
    executable=$folder/$target/release/clreplay.exe
    ;;
*)
    # The system's compiler would link to the system's glibc, and the result would run on no older one.
    processor=${target%%-*}
    subdir=linux-${processor#x86_}
    scripts/install-conda-packages.sh "$folder/gcc-$processor" "gcc_impl_$subdir=14" "sysroot_$subdir=2.28"
    tools=$folder/gcc-$processor/bin/$processor-conda-linux-gnu
    # This one would have the result look for libraries in the compiler's own folder.
    sed -i 's/%{!static:-rpath [^}]*}//' "$("$tools-gcc" -print-file-name=specs)"
    key=$(echo "$target" | tr - _)
    export "CC_$key=$tools-gcc" "AR_$key=$tools-ar"
    export "CARGO_TARGET_$(echo "$key" | tr '[:lower:]' '[:upper:]')_LINKER=$tools-gcc"
    executable=$folder/$target/release/clreplay
    ;;
esac

cargo build --release --locked --target "$target" --target-dir "$folder"
python3 scripts/package/check_imports.py "$executable"
echo "$executable"
