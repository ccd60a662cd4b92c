#!/usr/bin/env bash
# The first process of a host, in namespaces of its own: boot.sh NAME SITE [READ_ONLY_FOLDER...]
# The host's disk is this machine's, under an overlay in memory, so nothing that it writes or configures gets out.
set -euo pipefail
name=$1 site=$2
shift 2
((BASHPID == 1))

mount -t tmpfs none "$site/disk"
cd "$site/disk"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
cd root

attach() {
  mkdir -p "./$3"
  mount --bind -o "$1" "$2" "./$3"
}
for folder in tmp run; do mount -t tmpfs none $folder; done
mount -t proc none proc
mount -t sysfs -o ro none sys
mount --rbind /dev dev
mount -t tmpfs none dev/shm
for folder in "$@"; do attach ro "$folder" "$folder"; done
attach rw "$site/shared" /export
attach ro "$site/environment" /opt/tutti
attach rw "$(readlink "$site/cache")" /home/researcher/.cache

cp -r "$site/root/." .
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$name" >etc/hosts # As Debian's installer writes it.
grep -vw "$name" "$site/hosts" >>etc/hosts
sed -i 's/^hosts:.*/hosts: files/' etc/nsswitch.conf
sed -i '1i researcher:*:0:0::/home/researcher:/bin/bash' etc/passwd
hostname "$name"
ip link set lo up

mkdir -p shared run/sshd run/munge
pivot_root . mnt
umount --lazy /mnt
cd /

/opt/tutti/bin/python -m tests.cluster.stale_folder /export /shared &
until mountpoint -q /shared; do
  kill -0 $!
  sleep 0.1
done
mount --bind -o ro /opt/tutti /shared/tutti/.venv

echo up
# This reaps orphans. It ends when the test's process does, and the kernel then ends the rest of the host.
exec env --ignore-signal=CHLD cat
