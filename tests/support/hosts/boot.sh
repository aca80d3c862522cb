#!/bin/sh
# Boots a host with its own systemd. It runs as process 1 of new namespaces.
# usage: boot.sh IMAGE FOLDER. FOLDER/changes holds all that differs from the image.
set -eu
image=$1 folder=$2 root=$2/root
mkdir -p "$root" "$folder/work"
mount -t overlay -o "lowerdir=$image,upperdir=$folder/changes,workdir=$folder/work" none "$root"
cd "$root"

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys  # the kernel's settings are this machine's too
mount --bind etc/meminfo proc/meminfo
mount --bind etc/devices proc/devices
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 none sys/fs/cgroup
mount -t tmpfs -o mode=755 none dev
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 none dev/pts
ln -s pts/ptmx dev/ptmx
for device in null:3 zero:5 full:7 random:8 urandom:9; do
  mknod -m 666 "dev/${device%:*}" c 1 "${device#*:}"
done
mknod -m 666 dev/tty c 5 0
for gpu in $(seq "$(wc -l <etc/gpus)"); do
  mknod -m 666 "dev/nvidia$((gpu - 1))" c 195 $((gpu - 1))
done
mkdir -p srv/file-server
mount --rbind "$folder/../file-server" srv/file-server

pivot_root . mnt
umount --lazy /mnt
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read \
  env -i container=other /lib/systemd/systemd
