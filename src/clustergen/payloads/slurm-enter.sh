#!/bin/sh
# Opens a shell in the cluster, or runs a command there, as the user who called sudo.
# It makes their account on first use.
# usage: sudo sh slurm/enter.sh [COMMAND...]
set -eu
name=${SUDO_USER:-$(id -un)}
cd "$(dirname "$0")/.."

if [ "$name" != root ]; then
  id -Gnz -- "$name" | xargs -0 docker compose exec -T login \
    env -C /opt/clustergen python3 -B -m program.container admit "$name"
fi

[ $# -gt 0 ] || set -- bash -l
terminal=-T
[ -t 0 ] && [ -t 1 ] && terminal=
# shellcheck disable=SC2016 # The container's shell expands them.
exec docker compose exec $terminal --user "$name" --env "USER=$name" login \
  sh -c 'cd && exec "$@"' sh "$@"
