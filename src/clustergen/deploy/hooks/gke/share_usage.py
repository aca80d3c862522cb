"""The reporter of the share's usage always mounts the share, and must never hold anything up."""

from collections.abc import Iterable
from contextlib import suppress

from clustergen.clients.kubectl import Kubectl, KubectlError, Object
from clustergen.kinds.gke.render import controller
from clustergen.kinds.gke.render.share_usage import is_reporter


def release(kubectl: Kubectl, deleted_claims: Iterable[Object]) -> None:
    """Let its deleted claim go at once, since its pod may hang on a server that has gone."""
    for claim in deleted_claims:
        if claim["metadata"]["namespace"] == controller.NAMESPACE:
            with suppress(KubectlError):  # The claim has gone already if no pod had it.
                kubectl.patch(claim, {"metadata": {"finalizers": None}})
            kubectl.delete(filter(is_reporter, kubectl.list_all(["pods"])))


def stop(kubectl: Kubectl) -> None:
    """Unmount the share before its server is deleted, so that no node's drain waits for it."""
    with suppress(KubectlError):
        kubectl.delete(filter(is_reporter, kubectl.list_all(["deployments"])))
