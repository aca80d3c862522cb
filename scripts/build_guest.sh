#!/bin/bash
# Builds the Debian 12 that `make test-guest` boots: FOLDER/{vmlinuz,initrd.img,root.img}.
# Like Google's image it lacks the NFS server and the quota tools, which wait in a package
# repository on its own disk.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

folder=${1:?usage: build_guest.sh FOLDER}
root=$folder/root
rm -rf --one-file-system "$root" "$folder/root.img"
mkdir -p "$folder"

# shellcheck disable=SC2016 # mmdebstrap gives its hooks $1
mmdebstrap --variant=apt \
  --include=linux-image-cloud-amd64,systemd-sysv,dbus,udev,kmod,e2fsprogs,iproute2,nfs-common \
  --include=curl,python3 \
  --customize-hook='chroot "$1" apt-get install -qy --download-only nfs-kernel-server quota' \
  --customize-hook='mkdir "$1/srv/packages"' \
  --customize-hook='mv "$1"/var/cache/apt/archives/*.deb "$1/srv/packages"' \
  bookworm "$root"

"$(dirname "$0")/index_packages.sh" "$root"

echo 'LABEL=root / ext4 defaults 0 0' >"$root/etc/fstab"
echo nfs >"$root/etc/hostname"
echo '127.0.0.1 localhost nfs' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"

# The names that Google's images give to disks.
cat >"$root/etc/udev/rules.d/65-google-names.rules" <<'RULES'
KERNEL=="sd?|nvme?n?", ENV{ID_SERIAL_SHORT}=="?*", SYMLINK+="disk/by-id/google-$env{ID_SERIAL_SHORT}"
RULES

# As on Compute Engine, each boot fetches the script anew: here, from a disk that holds only that.
cat >"$root/etc/systemd/system/startup-script.service" <<'UNIT'
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStartPre=/bin/sh -c 'tr -d "\\000" </dev/vdb >/run/startup-script'
ExecStart=/bin/bash /run/startup-script
StandardOutput=append:/run/startup-script.log
[Install]
WantedBy=multi-user.target
UNIT

# The tests' way in: a root shell on the second serial port.
cat >"$root/etc/systemd/system/test-shell.service" <<'UNIT'
[Service]
ExecStart=/bin/sh -c 'stty raw -echo; echo ready; cat | bash'
StandardInput=tty
TTYPath=/dev/ttyS1
[Install]
WantedBy=multi-user.target
UNIT
chroot "$root" systemctl enable startup-script.service test-shell.service
chroot "$root" systemctl mask serial-getty@ttyS0.service getty.target apt-daily{,-upgrade}.timer

cp "$root"/boot/vmlinuz-* "$folder/vmlinuz"
cp "$root"/boot/initrd.img-* "$folder/initrd.img"
mkfs.ext4 -q -L root -d "$root" "$folder/root.new" 1500M
rm -rf --one-file-system "$root"
mv "$folder/root.new" "$folder/root.img"
