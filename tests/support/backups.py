"""This rig gives the fake Google's snapshots real files, which real nodes can mount.

No CSI driver runs here. The API server rewrites a volume of GKE's driver as one that the nodes'
`mount` serves from an image of the disk, so a real kernel mounts it and replays its journal.
"""

import os
import shutil
from pathlib import Path

from support.data import BACKUPS, OURS, SHARE, add_snapshot, days_ago
from support.kubernetes import eventually
from support.tools import run

DRIVER = "pd.csi.storage.gke.io"
API_FLAGS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
_AS_AN_IMAGE = """[
  JSONPatch{op: 'add', path: '/spec/nfs', value: Object.spec.nfs{
    server: object.spec.csi.volumeHandle.split('/')[5], path: '/',
    readOnly: object.spec.csi.?readOnly.orValue(false)}},
  JSONPatch{op: 'remove', path: '/spec/csi'}]"""


class Backups:
    def __init__(self, cluster, google):
        self._plane, self._google, self._folder = cluster.plane, google, cluster.folder
        self._servers = Path(f"{cluster.share}.servers")
        self._servers.mkdir()
        google.establish()
        google.enabled_apis.add("file.googleapis.com")
        google.route("POST", "compute/.+/disks$", self._create)
        google.route("POST", "file/.+/instances$", self._create)

    def add_disk_snapshot(self, name, write):
        """Copy a mounted disk, on which the files from `write` have reached only the journal."""
        disk, top = self._folder / "disk.img", self._folder / "disk"
        top.mkdir()
        run("mkfs.ext4", "-q", disk, "32M")
        run("mount", "-o", "loop", disk, top)
        try:
            write(top)
            handle = os.open(top, os.O_RDONLY)
            os.utime(handle)
            os.fsync(handle)
            os.close(handle)
            for file in top.rglob("*"):
                if file.is_file():
                    with file.open() as written:
                        os.fsync(written.fileno())
            run("cp", "--sparse=always", disk, self._folder / name)
        finally:
            run("umount", top)
        add_snapshot(self._google, name, labels=OURS)
        return self._folder / name

    def add_filestore_backup(self, name, write):
        (self._folder / name).mkdir()
        write(self._folder / name)
        add_filestore_backup(self._google, name)

    def install_disk_driver(self, zone):
        api, named = "admissionregistration.k8s.io/v1beta1", {"metadata": {"name": DRIVER}}
        volumes = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumes"]}
        is_ours = f"has(object.spec.csi) && object.spec.csi.driver == '{DRIVER}'"
        policy = {
            "matchConstraints": {"resourceRules": [volumes | {"operations": ["CREATE"]}]},
            "matchConditions": [{"name": "driver", "expression": is_ours}],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _AS_AN_IMAGE}}],
            "reinvocationPolicy": "Never",
        }
        for version, kind, spec in (
            (api, "MutatingAdmissionPolicy", policy),
            (api, "MutatingAdmissionPolicyBinding", {"policyName": DRIVER}),
            ("storage.k8s.io/v1", "CSIDriver", {}),
        ):
            self._plane.create({"apiVersion": version, "kind": kind, "spec": spec} | named)
        self._plane.kubectl("label", "nodes", "--all", f"topology.kubernetes.io/zone={zone}")
        trial = ("create", "--dry-run=server", "-ojsonpath={.spec.nfs}", "-f-")
        volume = f"""{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: trial}}, spec: {{
            accessModes: [ReadWriteOnce], capacity: {{storage: 1Gi}},
            csi: {{driver: {DRIVER}, volumeHandle: projects/p/zones/z/disks/d}}}}}}"""
        eventually(lambda: self._plane.kubectl(*trial, input=f"---\n{volume}"), "the policy")

    def _create(self, request):
        reply = self._google._built_in_reply(request)
        made = self._google.things.get(request.subject, {})
        if snapshot := made.get("sourceSnapshot"):
            image = self._folder / snapshot.rpartition("/")[2]
            run("cp", "--sparse=always", image, self._servers / made["name"])
        elif made:
            backup = self._folder / made["fileShares"][0]["sourceBackup"].rpartition("/")[2]
            address = made["networks"][0]["ipAddresses"][0]
            shutil.copytree(backup, self._servers / address, symlinks=True, dirs_exist_ok=True)
        return reply.status, reply.body


def add_filestore_backup(google, name, **fields):
    google.things[f"{BACKUPS}/{name}"] = {
        "name": f"{BACKUPS}/{name}".removeprefix("file/"),
        "sourceInstance": SHARE.removeprefix("file/"),
        "sourceFileShare": "data",
        "sourceInstanceTier": "BASIC_HDD",
        "capacityGb": "1024",
        "labels": OURS,
        "state": "READY",
        "createTime": days_ago(3),
    } | fields
