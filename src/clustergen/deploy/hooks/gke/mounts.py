"""This module finds the pods that mount the share, before its files are swapped for others."""

from collections.abc import Iterable
from pathlib import Path

from clustergen.clients.kubectl import Object, named
from clustergen.components.members.objects import is_folder_job
from clustergen.components.storage.spec import dotless
from clustergen.deploy.deployment import Deployment
from clustergen.deploy.hooks.gke import access, workloads
from clustergen.errors import UserError
from clustergen.kinds.gke.render.share_usage import is_reporter
from clustergen.terraform.records import Values, dig
from clustergen.text import either


def refuse_while_in_use(deployment: Deployment, kubeconfig: Path | None, skip: bool) -> None:
    """Refuse, because a job would go on writing at its old offsets into different files."""
    try:
        users = None if skip else _users(deployment, kubeconfig)
    except UserError:
        users = None
    if users is None:
        deployment.ui.info(
            "Kubernetes was not asked which pods use the share. End them all before you "
            "continue: they would hang, or damage the files that they have open."
        )
    elif users:
        raise UserError(
            f"the share is in use by {either(users, 5, 'and')}. Nothing was changed",
            "end those pods, and anything that would restart them; then run this command again"
            + about_file_helpers(users),
        )


def about_file_helpers(users: Iterable[str]) -> str:
    """Return a sentence to add to a hint if the pod behind `cp` is among these pods."""
    if not any("/clustergen-files-" in user for user in users):
        return ""
    return ". A clustergen-files pod ends two minutes after the last `cp`, `ls` or `job logs`"


def _names_of_the_server(outputs: Values) -> set[str]:
    address = outputs.get("nfs_address")
    return set(filter(None, (address, address and dotless(address), outputs.get("nfs_server"))))


def _users(deployment: Deployment, kubeconfig: Path | None) -> list[str]:
    kubectl = access.connect(deployment, kubeconfig)
    names = _names_of_the_server(deployment.state.outputs)
    claims = {
        (dig(volume, "spec.claimRef.namespace"), dig(volume, "spec.claimRef.name"))
        for volume in kubectl.list_all(["persistentvolumes"])
        if dig(volume, "spec.nfs.server") in names
    }

    def mounts_it(pod: Object) -> bool:
        """Check for a claim, or for the server's own name, which Surreal's pods use."""
        space = pod["metadata"]["namespace"]
        return any(
            dig(source, "nfs.server") in names
            or (space, dig(source, "persistentVolumeClaim.claimName")) in claims
            for source in pod["spec"].get("volumes", ())
        )

    live = filter(workloads.is_active, kubectl.list_all(["pods"]))
    theirs = (pod for pod in live if not (is_folder_job(pod) or is_reporter(pod)))
    return [named(pod) for pod in theirs if mounts_it(pod)]
