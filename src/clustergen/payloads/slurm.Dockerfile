ARG BASE_IMAGE=DEFAULT_IMAGE

FROM ${BASE_IMAGE} AS packages
# The packages make a munge key and a database, and neither may be in an image.
RUN export DEBIAN_FRONTEND=noninteractive \
    && apt-get update \
    && apt-get install -y --no-install-recommends \
        munge slurmctld slurmd slurmdbd slurm-client mariadb-server python3 procps rsync \
    && rm -rf /etc/munge /etc/slurm /var/lib/mysql /var/lib/apt/lists/*
EXTRA_PACKAGES
RUN mkdir -p /opt/clustergen/image && cp /etc/passwd /etc/group /opt/clustergen/image/
ENTRYPOINT ["env", "-C", "/opt/clustergen", "python3", "-B", "-m", "program.container"]

# This image has nothing of the spec but its packages, so most edits leave running jobs alone.
FROM packages AS common
COPY program /opt/clustergen/program

FROM packages AS slurmctld
COPY . /opt/clustergen
