#!/bin/sh
# Runs Docker's engine as process 1 of new namespaces. usage: engine.sh PROGRAMS FOLDER
# The engine's socket is FOLDER/docker.sock, and everything else that it writes lies in memory.
set -eu
programs=$1 folder=$2
PATH=/run/bin:$programs/usr/sbin:$programs/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin

mount --make-rshared /
umount --recursive /sys/fs/cgroup
mount -t cgroup2 none /sys/fs/cgroup
for private in /run /var/lib /opt; do
  mount -t tmpfs -o mode=755 none $private
done
# But for those of the network, the kernel's settings are this machine's too.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
ip link set lo up

# Containers find each other by name through a rule of iptables.
mkdir /run/bin
libraries=$(echo "$programs"/usr/lib/*-linux-gnu)
export LD_LIBRARY_PATH="$libraries" XTABLES_LIBDIR="$libraries/xtables"
ln -s "$programs/usr/sbin/xtables-nft-multi" /run/bin/iptables
# The engine must load no module into this machine's kernel.
ln -s /bin/true /run/bin/modprobe
cp "$(dirname "$0")/nvidia_runtime.py" /run/bin/nvidia-runtime

cat >/run/daemon.json <<END
{
  "hosts": ["unix://$folder/docker.sock"],
  "deprecated-key-path": "/run/key.json",
  "bip": "192.0.2.1/24",
  "default-address-pools": [{"base": "198.51.100.0/24", "size": 26}],
  "runtimes": {"nvidia": {"path": "/run/bin/nvidia-runtime"}}
}
END
exec tini-static -- dockerd --config-file /run/daemon.json
