local cluster = {
  ["default_partition"] = "gpu",
  ["cpu_partition"] = "cpu",
  ["spare_partition"] = "cpu.spare",
  ["no_gpu_feature"] = "no_gpu",
  ["groups"] = {
    ["l4"] = {["type"] = "l4", ["gpus"] = 1, ["cpus"] = 8, ["memory_mb"] = 30801, ["cpus_per_gpu"] = 8, ["memory_per_gpu"] = 30801},
    ["a100"] = {["type"] = "a100", ["gpus"] = 2, ["cpus"] = 24, ["memory_mb"] = 163635, ["cpus_per_gpu"] = 12, ["memory_per_gpu"] = 81817},
  },
  ["partitions"] = {
    ["gpu"] = {["groups"] = {["l4"] = true, ["a100"] = true}, ["has_cpu_nodes"] = false, ["has_gpus"] = true, ["minutes"] = 7200},
    ["cpu"] = {["groups"] = {["cpu"] = true}, ["has_cpu_nodes"] = true, ["has_gpus"] = false, ["minutes"] = 7200},
    ["interactive"] = {["groups"] = {["l4"] = true, ["cpu"] = true}, ["has_cpu_nodes"] = true, ["has_gpus"] = true, ["minutes"] = 180},
  },
}
