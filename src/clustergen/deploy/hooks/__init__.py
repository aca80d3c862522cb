"""Each kind has a subclass of `lifecycle.Hooks` here, with the modules that do its work."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Daily commands import this package, and need none of Terraform's modules.
    from clustergen.deploy.lifecycle import Hooks, KubernetesOptions


def hooks_for(kind: str, kubernetes: "KubernetesOptions | None" = None) -> "Hooks":
    """Return new hooks for the kind with this name. Only that kind's modules are imported."""
    match kind:
        case "gke":
            from clustergen.deploy.hooks.gke.hooks import GkeHooks
            from clustergen.deploy.lifecycle import KubernetesOptions

            return GkeHooks(kubernetes or KubernetesOptions())
        case "vms":
            from clustergen.deploy.hooks.vms.hooks import SweepHooks

            return SweepHooks()
        case "slurm":
            from clustergen.deploy.hooks.slurm import SlurmHooks

            return SlurmHooks()
    raise LookupError(f"there is no kind called {kind}")
