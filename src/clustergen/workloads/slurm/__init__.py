"""This package serves a running Slurm cluster, through Google's API and through ssh."""
