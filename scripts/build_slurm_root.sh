#!/bin/bash
# Builds the Debian from which the tests make Slurm's hosts, so that this machine gets none of
# those services. A FOLDER named bare has the packages only in a repository of its own.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

root=${1:?usage: build_slurm_root.sh FOLDER RELEASE}
packages="munge slurmctld slurmd slurmdbd slurm-client mariadb-server nfs-common dbus procps"
of_logins="openssh-server libpam-systemd sudo cron at unattended-upgrades rsync nftables iproute2"
of_sweeps="build-essential python3-dev python3-pip python3-venv python-is-python3 jq"
rm -rf --one-file-system "$root"
mkdir -p "$root"

# shellcheck disable=SC2016 # mmdebstrap gives its hooks $1
if [ "$(basename "$root")" = bare ]; then
  options=(
    --customize-hook='chroot "$1" apt-get install -qqy --download-only '"$packages $of_sweeps $of_logins"
    --customize-hook='mkdir "$1/srv/packages"'
    --customize-hook='mv "$1"/var/cache/apt/archives/*.deb "$1/srv/packages"'
  )
else
  options=(
    --include="$packages $of_logins"
    --customize-hook='chroot "$1" systemctl -q disable munge slurmctld slurmd slurmdbd mariadb ssh cron'
    --customize-hook='chroot "$1" systemctl -q disable atd unattended-upgrades'
    --customize-hook='rm "$1/etc/munge/munge.key"' # each host gets its own
  )
fi
mmdebstrap --quiet --variant=apt --include=python3,systemd-sysv,mount,mawk \
  --dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' "${options[@]}" "$2" "$root"

[ ! -d "$root/srv/packages" ] || "$(dirname "$0")/index_packages.sh" "$root"
: >"$root/etc/resolv.conf"
