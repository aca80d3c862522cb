"""Made-up Debian packages, in a repository on a test host's own disk."""

from support.hosts.host import control_file

INDEX = """\
cd /srv/made-up
for folder in */; do
  file=${folder%/}.deb
  dpkg-deb --build -Znone "$folder" "$file" >/dev/null
  dpkg-deb --field "$file"
  printf 'Filename: %s\\nSize: %s\\n' "$file" "$(stat --format=%s "$file")"
  printf 'SHA256: %s\\n\\n' "$(sha256sum <"$file" | cut -d' ' -f1)"
done >Packages
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/srv/made-up ./' >/etc/apt/sources.list
"""


def offer(host, *names, version="1", **fields):
    """Add these packages to the host's only repository."""
    for name in names:
        host.write(f"srv/made-up/{name}/DEBIAN/control", control_file(name, version, **fields))
    host.run("sh", "-ec", INDEX)


def versions(host, *names):
    """Return the version of each of these packages that is installed."""
    listed = host.attempt("dpkg-query", "-W", "-f=${Package} ${Version}\n", *names).stdout.decode()
    return dict(words for line in listed.splitlines() if len(words := line.split()) == 2)
