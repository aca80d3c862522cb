-- slurmctld runs this on each job that is submitted or changed. It is Lua 5.1.

CLUSTER

local GPU_FIELDS = {"tres_per_node", "tres_per_job", "tres_per_task", "tres_per_socket"}
local CPUS_GIVEN = 2 ^ 15 -- This is JOB_CPUS_SET among the job's flags.
local UNAVAILABLE = 2014 -- Slurm shows this as "Requested node configuration is not available".

local function refuse(message, ...)
  slurm.log_user("%s", message:format(...))
  return UNAVAILABLE
end

-- Return the number, or nil if the user left it out.
local function given(number, unset)
  return number ~= unset and number or nil
end

local function words(list)
  local found = {}
  for word in (list or ""):gmatch("[^,]+") do found[#found + 1] = word end
  return found
end

-- Return the GPUs that a field asks for. Releases write `gres:gpu:l4:2`, `gres/gpu=2` and so on.
local function gpus_in(field)
  for _, item in ipairs(words(field)) do
    local rest = item:gsub("^gres[:/]", ""):match("^gpu(.*)")
    if rest == "" or rest and rest:match("^[:=]") then
      local count = rest:match("[:=](%d+)$")
      local type = rest:gsub("[:=]%d+$", ""):match("^:(.+)")
      if tonumber(count) ~= 0 then return {count = tonumber(count) or 1, type = type} end
    end
  end
end

local function asked_gpus(job)
  for _, field in ipairs(GPU_FIELDS) do
    local gpus = gpus_in(job[field])
    if gpus then
      gpus.field = field
      return gpus
    end
  end
  -- From --ntasks-per-gpu and --ntasks alone, Slurm works out the GPUs after this has run.
  if given(job.ntasks_per_tres, slurm.NO_VAL16) then return {} end
end

-- Return the groups of nodes where a job with these GPUs could run.
local function candidates(job, gpus)
  local found, named = {}, cluster.groups[job.features or ""]
  for _, name in ipairs(words(job.partition or cluster.default_partition)) do
    for group_name in pairs(cluster.partitions[name] and cluster.partitions[name].groups or {}) do
      local group = cluster.groups[group_name]
      local has_enough = group and (gpus.field == "tres_per_job" or group.gpus >= gpus.count)
      if has_enough and (gpus.type or group.type) == group.type and (named or group) == group then
        found[#found + 1] = group
      end
    end
  end
  return found
end

local function least(groups, key)
  local value = math.huge
  for _, group in ipairs(groups) do value = math.min(value, group[key]) end
  return value
end

local function largest(groups)
  local gpus = 0
  for _, group in ipairs(groups) do gpus = math.max(gpus, group.gpus) end
  return gpus
end

-- Return how many tasks the job has on each node, as far as that is known before it is placed.
local function tasks_per_node(job)
  local nodes = given(job.max_nodes, slurm.NO_VAL) or given(job.min_nodes, slurm.NO_VAL) or 1
  local tasks = given(job.num_tasks, slurm.NO_VAL) or 1
  return given(job.ntasks_per_node, slurm.NO_VAL16) or math.ceil(tasks / math.max(nodes, 1))
end

local function cpus_per_node(job)
  local each = given(job.cpus_per_task, slurm.NO_VAL16) or 1
  return math.max(each * tasks_per_node(job), given(job.pn_min_cpus, slurm.NO_VAL16) or 1)
end

-- Return the most GPUs that the job could hold on one node.
local function gpus_per_node(job, gpus)
  if gpus.field ~= "tres_per_task" then return gpus.count end
  return gpus.count * tasks_per_node(job)
end

-- Slurm may spread --gpus=N over several nodes, of which a script would see only the first. And
-- 23.11.4 cannot place it on one node if a lighter node has fewer GPUs.
local function keep_on_one_node(job, gpus)
  local nodes = given(job.max_nodes, slurm.NO_VAL) or given(job.min_nodes, slurm.NO_VAL)
  local is_one_task = (given(job.num_tasks, slurm.NO_VAL) or 1) == 1
    and job.ntasks_per_node == slurm.NO_VAL16 and job.ntasks_per_tres == slurm.NO_VAL16
  local per_node = {field = "tres_per_node", count = gpus.count, type = gpus.type}
  local is_plain = #words(job.tres_per_job) == 1 and not job.tres_per_socket
    and not gpus_in(job.tres_per_task) and not (job.req_nodes or ""):find("[,%[]")
  if gpus.field ~= "tres_per_job" or not is_plain or not (nodes == 1 or not nodes and is_one_task)
    or #candidates(job, per_node) == 0 then
    return gpus
  end
  job.tres_per_node = (job.tres_per_node and job.tres_per_node .. "," or "") .. job.tres_per_job
  return per_node
end

-- 23.11.4 also refuses --gpus=N on few large nodes, unless it is told how many it takes at least.
local function count_the_nodes(job, gpus, groups)
  local needed = math.ceil(gpus.count / largest(groups))
  local most = given(job.max_nodes, slurm.NO_VAL) or given(job.num_tasks, slurm.NO_VAL) or 0
  if needed <= most and needed > (given(job.min_nodes, slurm.NO_VAL) or 1) then
    job.min_nodes, job.max_nodes = needed, most
  end
end

local function give_its_share(job, gpus, groups)
  local name = job[gpus.field]:match("^gres/") and "gres/gpu:%d" or "gres:gpu:%d"
  local cpus = least(groups, "cpus_per_gpu")
  local tasks = given(job.ntasks_per_tres, slurm.NO_VAL16) or 0
  local each = given(job.cpus_per_task, slurm.NO_VAL16) or 1
  -- A job with more CPUs than that keeps the partition's memory for each CPU, which is more.
  if cpus_per_node(job) > cpus * gpus_per_node(job, gpus) or tasks * each > cpus then return end
  if not (job.mem_per_tres or job.min_mem_per_node or job.min_mem_per_cpu) then
    job.mem_per_tres = name:format(least(groups, "memory_per_gpu"))
  end
  if not job.cpus_per_tres and job.bitflags % (2 * CPUS_GIVEN) < CPUS_GIVEN then
    job.cpus_per_tres = name:format(cpus)
  end
end

-- A job may take more than its share, but must leave each other GPU of its node half of a share.
local function check_what_is_left(job, gpus, groups)
  local held, most_cpus, most_memory = gpus_per_node(job, gpus), 0, 0
  local function for_its_gpus(field) return (gpus_in(field) or {count = 0}).count * held end
  local cpus = math.max(cpus_per_node(job), for_its_gpus(job.cpus_per_tres))
  local memory = job.min_mem_per_node or (job.min_mem_per_cpu or 0) * cpus
  memory = math.max(memory, for_its_gpus(job.mem_per_tres))
  for _, group in ipairs(groups) do
    local others = group.gpus - held
    local cpus_left = group.cpus - others * math.ceil(group.cpus_per_gpu / 2)
    local memory_left = group.memory_mb - others * math.floor(group.memory_per_gpu / 2)
    local fits = cpus <= cpus_left and memory <= memory_left and job.min_mem_per_node ~= 0
    if others <= 0 or fits then return slurm.SUCCESS end
    most_cpus, most_memory = math.max(most_cpus, cpus_left), math.max(most_memory, memory_left)
  end
  return refuse("This job would leave the other GPUs of its node without CPUs or memory. Ask for "
    .. "at most %d CPUs and --mem=%dM on each node, or for more GPUs.", most_cpus, most_memory)
end

local function says_how_to_spread(job)
  return given(job.min_nodes, slurm.NO_VAL) or given(job.num_tasks, slurm.NO_VAL) or job.req_nodes
    or given(job.ntasks_per_node, slurm.NO_VAL16) or given(job.ntasks_per_tres, slurm.NO_VAL16)
    or gpus_in(job.tres_per_task)
end

local function place_gpu_job(job, gpus)
  if (job.partition or ""):find(cluster.spare_partition, 1, true) then
    return refuse("The partition %s is for jobs without a GPU.", cluster.spare_partition)
  end
  if not gpus.field then return slurm.SUCCESS end
  if gpus.type and gpus.type ~= gpus.type:lower() then -- People write L4, and Slurm knows only l4.
    job[gpus.field] = job[gpus.field]:gsub("gpu:[^,:=]+", string.lower)
    gpus.type = gpus.type:lower()
  end
  gpus = keep_on_one_node(job, gpus)
  local groups, is_exclusive = candidates(job, gpus), job.shared == 0
  if #groups == 0 then return slurm.SUCCESS end -- Slurm says what is wrong.
  local most = (cluster.partitions[job.partition or cluster.default_partition] or {}).most_gpus
  if most and (is_exclusive and least(groups, "gpus") or gpus.count) > most then
    return refuse(
      "A job here can have at most %d GPUs, since another partition reserves the rest.", most)
  end
  if gpus.field == "tres_per_job" and gpus.count > largest(groups) and not says_how_to_spread(job)
  then
    return refuse("No node has %d GPUs, and a script sees only those of its first node. To spread "
      .. "the job over several, add --nodes.", gpus.count)
  end
  if gpus.field == "tres_per_job" then count_the_nodes(job, gpus, groups) end
  if is_exclusive then return slurm.SUCCESS end
  give_its_share(job, gpus, groups)
  return check_what_is_left(job, gpus, groups)
end

local function add_feature(job, feature)
  job.features = job.features and job.features ~= "" and job.features .. "&" .. feature or feature
end

-- Where all nodes have GPUs, one partition holds what the GPUs leave. The job keeps the time limit,
-- the QoS and the nodes of the partition that it names.
local function place_beside_gpus(job)
  local spare, name = cluster.spare, words(job.partition)[1]
  if not name or name == cluster.spare_partition then name = cluster.default_partition end
  local named = cluster.partitions[name]
  if not named then return slurm.SUCCESS end
  local memory = job.min_mem_per_node or (job.min_mem_per_cpu or 0) * cpus_per_node(job)
  local is_too_large = memory > spare.memory_mb or cpus_per_node(job) > spare.cpus
  if job.shared == 0 or job.min_mem_per_node == 0 or is_too_large then
    return refuse("%s", spare.notice)
  end
  if spare.barred[job.account or job.default_account or ""] then
    return refuse("Every node is a VM with GPUs, and your cap is 0 GPUs.")
  end
  local qos, minutes = job.qos or job.default_qos, given(job.time_limit, slurm.NO_VAL)
  if named.qos and qos and not named.qos[qos:lower()] then
    return refuse("The partition %s does not allow the QoS %s.", name, qos)
  end
  if (minutes or 0) > (named.minutes or math.huge) then return slurm.ESLURM_INVALID_TIME_LIMIT end
  if named.minutes and not minutes then job.time_limit = named.minutes end
  if named.spare_features then add_feature(job, named.spare_features) end
  job.partition = cluster.spare_partition
  slurm.log_user("%s", spare.notice)
  return slurm.SUCCESS
end

local function place_cpu_job(job)
  if cluster.spare then return place_beside_gpus(job) end
  if not cluster.cpu_partition then
    return refuse("The nodes have no CPUs to spare for a job without a GPU. Add --gres=gpu:1.")
  end
  if not job.partition and cluster.cpu_partition ~= cluster.default_partition then
    job.partition = cluster.cpu_partition
    slurm.log_user("This job asks for no GPU, so it goes to the partition %s.", job.partition)
  end
  local usable, has_gpus = {}, false
  for _, name in ipairs(words(job.partition or cluster.default_partition)) do
    local partition = cluster.partitions[name]
    if not partition or partition.has_cpu_nodes then
      usable[#usable + 1] = name
      has_gpus = has_gpus or partition and partition.has_gpus
    end
  end
  if #usable == 0 then
    return refuse(
      "This job asks for no GPU, and every node of the partition %s has GPUs. Add --gres=gpu:1, "
        .. "or use --partition=%s.",
      job.partition or cluster.default_partition, cluster.cpu_partition)
  end
  if job.partition then job.partition = table.concat(usable, ",") end
  if has_gpus then add_feature(job, cluster.no_gpu_feature) end
  return slurm.SUCCESS
end

function slurm_job_submit(job, _, _)
  local gpus = asked_gpus(job)
  if gpus then return place_gpu_job(job, gpus) end
  return place_cpu_job(job)
end

-- A change to a waiting job must not take it where its submission could not.
function slurm_job_modify(change, job, _, uid)
  local has_gpus = asked_gpus(job) ~= nil
  local changes_gpus = false
  for _, field in ipairs(GPU_FIELDS) do
    changes_gpus = changes_gpus or change[field] and (gpus_in(change[field]) ~= nil) ~= has_gpus
  end
  local moves = not has_gpus and (change.partition or change.features)
    or change.partition == cluster.spare_partition
  if uid ~= 0 and next(cluster.groups) and (changes_gpus or moves) then
    slurm.log_user("Cancel the job and submit it again, so that it goes to the right nodes.")
    return slurm.ESLURM_ACCESS_DENIED
  end
  return slurm.SUCCESS
end

return slurm.SUCCESS
