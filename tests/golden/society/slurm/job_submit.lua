local cluster = {
  ["default_partition"] = "gpu",
  ["spare_partition"] = "cpu.spare",
  ["no_gpu_feature"] = "no_gpu",
  ["spare"] = {
    ["cpus"] = 8,
    ["memory_mb"] = 61600,
    ["notice"] = "This job asks for no GPU. All such jobs share 8 CPUs and 61600M of memory on each node.",
    ["barred"] = {},
  },
  ["groups"] = {
    ["latte"] = {["type"] = "p100", ["gpus"] = 8, ["cpus"] = 32, ["memory_mb"] = 246415, ["cpus_per_gpu"] = 3, ["memory_per_gpu"] = 23101},
  },
  ["partitions"] = {
    ["gpu"] = {["groups"] = {["latte"] = true}, ["has_cpu_nodes"] = false, ["has_gpus"] = true, ["minutes"] = 4320},
  },
}
