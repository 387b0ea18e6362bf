#!/busybox sh
# shellcheck shell=dash
# The first process of the emulated Arm machine. It mounts the folders that scripts/run-on-arm.sh shares, runs the
# command that it finds there, leaves the exit status beside that, and switches off.
set -eu

share() {
    /busybox mkdir -p "$2"
    # Landlock knows files by their inodes, which 9p keeps only in this mode.
    /busybox mount -t 9p -o trans=virtio,msize=512000,cache=loose "$1" "$2"
}

if [ ! -d /job ]; then
    for module in /*.ko; do /busybox insmod "$module"; done
    share root /new
    share job /new/job
    /busybox cp /busybox /init /new
    # Unlike chroot, this leaves programs free to make user namespaces.
    exec /busybox switch_root /new /init
fi

/busybox mkdir -p /proc /sys /dev /tmp
/busybox mount -t proc none /proc
/busybox mount -t sysfs none /sys
/busybox mount -t devtmpfs none /dev
/busybox mkdir /dev/shm /dev/pts
/busybox mount -t devpts none /dev/pts
/busybox ln -s /proc/self/fd /dev/fd
for folder in /tmp /dev/shm; do /busybox mount -t tmpfs none "$folder"; done
for name in checkout target; do share "$name" "$(/busybox cat "/job/$name")"; done
/busybox ip link set lo up
/busybox stty -onlcr

export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
[ -f /etc/ld.so.cache ] || ldconfig
status=0
/bin/sh /job/command </dev/null || status=$?
echo "$status" >/job/status
/busybox poweroff -f
