# A society's one server, in containers: run `clustergen generate`, then `docker compose up -d`.
# On a host with no GPU, the same files give stand-ins.
version: 1
kind: slurm
name: society
runtime: compose

nodes:
  - {name: latte, hosts: [latte], cpus: 32, memory_gb: 256, gpu: {type: p100, count: 8}}
partitions:
  - {name: gpu, nodes: [latte], default: true, max_hours: 72}
qos:
  - {name: normal, max_gpus_per_member: 4}
members:
  - {name: ada}
  - {group: society, gpus: 2}  # A Linux group of the host.
packages: [build-essential, ca-certificates, curl, git, python3-venv]
