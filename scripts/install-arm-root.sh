#!/bin/sh
# Makes the Arm system that scripts/run-on-arm.sh boots, in target/arm, unless it is there. It takes 1.1 GB.
#
# It is Debian's arm64 drivers, compiler and tools, and Debian's kernel with 16 KiB pages. They come from the mirror that
# this machine uses, whose own packages and lists of packages stay as they are.
set -eu
cd "$(dirname "$0")/.."

packages="linux-image-arm64-16k busybox-static dash coreutils libc-bin gcc libc6-dev make
    ocl-icd-opencl-dev pocl-opencl-icd mesa-opencl-icd oclgrind"
folder=$PWD/target/arm
root=$folder/root
version="$packages $(cksum <tests/arm/init.sh)"

scripts/install-packages.sh qemu-system-arm cpio kmod
[ "$(cat "$folder/installed" 2>/dev/null)" != "$version" ] || exit 0

# shellcheck source=/dev/null
release=$(. /etc/os-release && [ "$ID" = debian ] && echo "$VERSION_CODENAME") || {
    echo "The emulated Arm system is made from Debian's packages, so this needs Debian. A container will do." >&2
    exit 1
}
# shellcheck disable=SC2016 # apt-get expands this itself.
mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" | head -n 1)

apt_get() {
    apt-get -q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Dir::Etc::SourceList="$folder/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State="$folder/apt" -o Dir::State::status="$folder/apt/status" -o Dir::Cache="$folder/apt" "$@"
}

echo "Unpacking Debian's packages for arm64 into $root" >&2
rm -rf "$folder"
mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial" "$root"
: >"$folder/apt/status"
for suite in "$release" "$release-backports"; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
done >"$folder/apt/sources.list"
apt_get update
# shellcheck disable=SC2086 # It is a list.
apt_get install --download-only --yes --no-install-recommends $packages
for package in "$folder"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$root"
done
# The packages' own scripts would have made this.
ln -s gcc "$root/usr/bin/cc"

# The first file system holds only what it takes to mount the others from this machine.
mv "$root"/boot/vmlinuz-* "$folder/kernel"
kernel=$(basename "$root"/lib/modules/*)
/sbin/depmod --basedir "$root" "$kernel"
mkdir "$folder/initial"
cp "$(find "$root" -type f -path '*/bin/busybox')" "$folder/initial/busybox"
cp tests/arm/init.sh "$folder/initial/init"
/sbin/modprobe --dirname "$root" --set-version "$kernel" --show-depends --all virtio_pci 9pnet_virtio 9p |
    awk '$1 == "insmod" && !seen[$2]++ { printf "%02d %s\n", NR, $2 }' |
    while read -r place module; do xz --decompress <"$module" >"$folder/initial/$place.ko"; done
(cd "$folder/initial" && find . | cpio --quiet --create --format newc) >"$folder/initrd"

rm -rf "$folder/apt" "$folder/initial" "$root/lib/modules"
echo "$version" >"$folder/installed"
