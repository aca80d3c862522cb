#!/bin/sh
# Run it as root, from a whole copy of this folder. --help lists its flags.
set -eu
if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  echo "error: this needs Python 3.10 or newer, as in Debian 12 and Ubuntu 22.04" >&2
  echo "  hint: install the package python3" >&2
  exit 1
fi
set -- python3 -B -m program ROLE "$@"
# sudo stays in the administrator's own session, which has limits and no GPUs.
if [ "$(id -u)" = 0 ] && grep -q ':/user\.slice/' /proc/self/cgroup; then
  set -- systemd-run --quiet --collect --scope --slice=system.slice "$@"
fi
PYTHONSAFEPATH=1 PYTHONPATH=$(cd "$(dirname "$0")" && pwd) exec "$@"
