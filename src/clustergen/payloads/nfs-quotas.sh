# shellcheck shell=bash
# These steps follow those of nfs-startup.sh, for a Slurm cluster with `storage`. They serve a second
# disk at DIR/scratch, and give each user a quota on both disks. They also need SCRATCH_DISK (the
# device) and QUOTAS (the key of the metadata that holds the two quotas).

SCRATCH=$DIR/scratch
OLD_FILES=$DIR/.clustergen/scratch
COPY=$SCRATCH/lost+found/scratch
METADATA=${GCE_METADATA_HOST:-169.254.169.254}
QUOTA_PORT=875

on_scratch() { DISK=$SCRATCH_DISK DIR=$SCRATCH FORMATTING=$FORMATTING-scratch "$@"; }

counts_usage() { dumpe2fs -h "$DISK" 2>/dev/null | grep '^User quota inode:' >/dev/null; }

# ext4 starts to count each user's files only while it is not mounted.
count_usage() {
  ! counts_usage || return 0
  say "counting each user's files on $DISK"
  ! is_mounted || systemctl stop "$DIR"
  if ! { { e2fsck -p "$DISK" || (($? == 1)); } && tune2fs -Q usrquota "$DISK"; }; then
    say "could not turn quotas on for $DISK, so it has none"
  fi
}

# Anyone may write in the top folder of either disk, and so could have got there first.
own_folder() {
  [ -e "$1" ] || [ -L "$1" ] || mkdir --mode="$2" "$1"
  [ "$(stat --format=%F:%u "$1")" = directory:0 ] || die "$1 is not a folder of root's: move it away"
}

is_empty() { [ -z "$(find "$1" -mindepth 1 -maxdepth 1 -print -quit)" ]; }

# Moves $1 to $2, or to $2-2 and so on if that name is taken.
move_beside() {
  local target=$2 number=1
  while [ -e "$target" ] || [ -L "$target" ]; do target=$2-$((++number)); done
  mv --no-target-directory "$1" "$target"
}

# The files that the data disk has in scratch would be hidden under the new disk.
take_out_old_scratch() {
  own_folder "$DIR/.clustergen" 700
  ! on_scratch is_mounted || return 0
  if [ -d "$SCRATCH" ] && [ ! -L "$SCRATCH" ] && ! is_empty "$SCRATCH"; then
    mv --no-target-directory "$SCRATCH" "$OLD_FILES"
  fi
  own_folder "$SCRATCH" 1777
}

# The originals are deleted only once the whole copy is on the disk, so a power cut loses nothing.
move_old_scratch() {
  own_folder "$SCRATCH/lost+found" 700
  finish_move
  [ -d "$OLD_FILES" ] || return 0
  say "moving the files of scratch to $SCRATCH_DISK"
  rm -rf "$COPY"
  if cp --archive "$OLD_FILES" "$COPY"; then
    sync --file-system "$SCRATCH"
    mv "$OLD_FILES" "$OLD_FILES.copied"
    sync --file-system "$DIR"
    finish_move
  else
    rm -rf "$COPY"
    move_beside "$OLD_FILES" "$DIR/old-scratch"
    say "could not copy the files of scratch, so they are in $DIR/old-scratch"
  fi
}

finish_move() {
  local entry
  [ -d "$OLD_FILES.copied" ] || return 0
  if [ -d "$COPY" ]; then
    while IFS= read -rd '' entry; do
      move_beside "$entry" "$SCRATCH/${entry##*/}"
    done < <(find "$COPY" -mindepth 1 -maxdepth 1 -print0)
    rmdir "$COPY"
    sync --file-system "$SCRATCH"
  fi
  rm -rf "$OLD_FILES.copied"
}

# Prints the lines for `setquota --batch` that give $2 GB on the disk at $1 to the users in $3, and
# the same share of its inodes. Whoever is over a new limit may write a tenth of it more, for the
# kernel's grace time of a week, so that a running job can save. A limit of 0 is none.
changed_limits() {
  repquota --verbose --no-names --raw-grace "$1" |
    awk -v gb="$2" -v users="$3" -v disk="$(stat --file-system --format='%b %S %c' "$1")" '
    function hard(limit, used, old_soft, old_hard) {
      if (!limit || used <= limit) return limit
      return old_soft == limit ? old_hard : used + int(limit / 10)
    }
    /^#/ { row[substr($1, 2)] = $0 }
    END {
      split(disk, size)
      kb = gb * 1048576
      files = int(size[3] * kb / (size[1] * size[2] / 1024))
      for (n = split(users, uid); n; n--) {
        split(row[uid[n]], now)
        most_kb = hard(kb, now[3], now[4], now[5])
        most_files = hard(files, now[7], now[8], now[9])
        if (now[4] + 0 != kb || now[5] + 0 != most_kb || now[8] + 0 != files || now[9] + 0 != most_files)
          printf "%s %.0f %.0f %.0f %.0f\n", uid[n], kb, most_kb, files, most_files
      }
    }'
}

limit_users() {
  local changes
  changes=$(changed_limits "$@")
  [ -z "$changes" ] || setquota --batch "$1" <<<"$changes"
}

# ext4 has no default quota, and this server knows no names. So whoever owns a file on either disk,
# as a first login makes them do, gets both limits. Terraform changes those in the metadata.
keep_quotas() {
  local url=http://$METADATA/computeMetadata/v1/instance/attributes/$QUOTAS told users
  local home_gb='' scratch_gb='' next_look=0
  while true; do
    told=$(curl --silent --fail --max-time 5 --noproxy '*' --header 'Metadata-Flavor: Google' "$url")
    [[ ! $told =~ ^home=([0-9]+)\ scratch=([0-9]+)$ ]] ||
      home_gb=${BASH_REMATCH[1]} scratch_gb=${BASH_REMATCH[2]}
    if [ -n "$home_gb" ]; then
      users=$(repquota --no-names "$DIR" "$SCRATCH" |
        awk '/^#/ && substr($1, 2) + 0 >= 1000 && !seen[$1]++ { printf "%s ", substr($1, 2) }')
      limit_users "$DIR" "$home_gb" "$users"
      limit_users "$SCRATCH" "$scratch_gb" "$users"
    fi
    if ((SECONDS >= next_look)); then
      next_look=$((SECONDS + 30))
      on_scratch grow
    fi
    sleep 2
  done
}

install_quota_tools() {
  until [ "$(dpkg-query -W -f='${db:Status-Status}' quota 2>/dev/null)" = installed ]; do
    say "installing the quota tools"
    apt-get update -q || true
    apt-get install -qy -o DPkg::Lock::Timeout=120 quota curl || sleep 20
  done
}

# On later boots the limits are in force before the NFS server starts.
install_quota_service() {
  local program=/usr/local/sbin/clustergen-quotas changed=
  write_setting "$program" "#!/bin/bash
$(declare -p DISK DIR SCRATCH_DISK SCRATCH FORMATTING METADATA QUOTAS MIB)
$(declare -f say disk_size is_mounted grow on_scratch changed_limits limit_users keep_quotas)
keep_quotas" && changed=yes
  [ -x "$program" ] || chmod +x "$program"
  write_setting /etc/systemd/system/clustergen-quotas.service "[Unit]
RequiresMountsFor=$SCRATCH
Before=nfs-server.service
[Service]
ExecStartPre=-/usr/sbin/quotaon --user $DIR $SCRATCH
ExecStart=$program
Restart=always
[Install]
WantedBy=multi-user.target" && changed=yes
  # This answers the `quota` command of the clients.
  write_setting /etc/default/quota "RPCRQUOTADOPTS='--port $QUOTA_PORT'" && changed=yes
  if [ -n "$changed" ]; then
    systemctl enable clustergen-quotas quotarpc
    systemctl restart clustergen-quotas quotarpc
  fi
  systemctl start clustergen-quotas quotarpc
}

# A client that enters DIR/scratch crosses into this export by itself.
export_scratch() {
  write_setting /etc/exports.d/clustergen-scratch.exports \
    "$SCRATCH $CLIENTS(rw,sync,no_subtree_check,no_root_squash,mountpoint)" || true
  if write_setting /etc/systemd/system/nfs-server.service.d/clustergen-scratch.conf \
    $'[Unit]\n'"RequiresMountsFor=$SCRATCH"; then
    systemctl daemon-reload
  fi
}

main() {
  : "${DISK:?}" "${DIR:?}" "${CLIENTS:?}" "${SCRATCH_DISK:?}" "${QUOTAS:?}"
  exec 9>/run/clustergen-nfs.lock
  flock --nonblock 9 || die "this script is already running"
  wait_for_disk
  format_if_blank
  count_usage
  mount_disk
  open_new_folder
  on_scratch wait_for_disk
  on_scratch format_if_blank
  on_scratch count_usage
  take_out_old_scratch
  on_scratch mount_disk
  on_scratch open_new_folder
  on_scratch grow || say "could not grow the file system on $SCRATCH_DISK"
  move_old_scratch
  install_grow_timer
  configure_server
  install_server
  install_quota_tools
  export_scratch
  install_quota_service
  export_folder
  say "serving $DIR and $SCRATCH to $CLIENTS, with quotas"
}
