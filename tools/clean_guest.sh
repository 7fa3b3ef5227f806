#!/usr/bin/env bash
# Runs a script as root in a QEMU guest with no network, and prints its output. The guest has nothing of this machine.
#
#   clean_guest.sh CPU KERNEL ROOT SCRIPT
#
# ROOT is a folder with a static /bin/busybox, and becomes the guest's root file system. `su user` is an ordinary user.
set -euo pipefail
cpu=$1 kernel=$2 root=$3 script=$4
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir -p "$work"/extra/{busybox,dev,etc,home/user,proc,run,sys,tmp}
printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n' >"$work/extra/etc/passwd"
printf 'root:x:0:\nuser:x:1000:\n' >"$work/extra/etc/group"
cp "$script" "$work/extra/script"
cat >"$work/extra/init" <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /busybox
export PATH=/job/bin:/usr/bin:/bin:/busybox
[ -e /bin/sh ] || ln -s busybox /bin/sh
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir /dev/pts /dev/shm; mount -t devpts pts /dev/pts; mount -t tmpfs shm /dev/shm; mount -t tmpfs tmp /tmp; ip link set lo up
chmod 755 /; chown 1000:1000 /home/user; touch /this-is-the-guest
cd /tmp; sh /script </dev/null 2>&1 | while IFS= read -r line; do printf 'guest: %s\n' "$line"; done
echo guest-has-finished; reboot -f
INIT
chmod 755 "$work/extra/init"
for folder in "$root" "$work/extra"; do
    (cd "$folder" && find . | cpio --create --format newc --owner 0:0 --quiet)
done >"$work/initrd"

if [[ $cpu == aarch64 ]]; then
    # The architected cipher of pointer authentication is very slow to emulate.
    machine=(-machine virt -cpu "max,pauth-impdef=on,sve=off") console=ttyAMA0
else
    machine=(-cpu max) console=ttyS0
fi
timeout --foreground "${GUEST_TIMEOUT:-1800}" "qemu-system-$cpu" -accel tcg "${machine[@]}" -smp 1 -m 3072 \
    -nodefaults -nic none -display none -no-reboot -kernel "$kernel" -initrd "$work/initrd" \
    -append "console=$console quiet loglevel=1 panic=-1 cryptomgr.notests mitigations=off" \
    -serial "file:${GUEST_LOG:-$work/console}" </dev/null >&2 || true
tr -d '\r' <"${GUEST_LOG:-$work/console}" >"$work/said"
if ! grep -q guest-has-finished "$work/said"; then
    echo "clean_guest: the guest has not finished" >&2
    tail -n 30 "$work/said" >&2
    exit 125
fi
sed -n 's/^guest: //p' "$work/said"
