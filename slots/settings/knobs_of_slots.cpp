// The knobs that size and describe slots.
#include "slots/settings/knob_table.h"

namespace startd::config::knobs {
namespace {

// clang-format off
constexpr Knob kHardwareKnobs[] = {
    {"COUNT_HYPERTHREAD_CPUS", kBoolean, "true", FIELD(all->hardware.count_hyperthreads),
     "True: one `Cpus` is a hardware thread. False: it is a core, and the job owns all its threads."},
    {"NUM_CPUS", kCount, "$(DETECTED_CPUS_LIMIT)", FIELD(all->hardware.num_cpus),
     "CPUs to offer. It may be more than there are; 0 means those detected."},
    {"MAX_NUM_CPUS", kCount, "", FIELD(all->hardware.max_num_cpus), "An upper bound on `NUM_CPUS`."},
    {"DETECTED_CPUS_LIMIT", kPositive, "$(DETECTED_CPUS)", FIELD(all->hardware.detected_cpus_limit),
     "Lowered by a CPU quota, `OMP_THREAD_LIMIT` or `SLURM_CPUS_ON_NODE`."},
    {"RESERVED_CPU_LIST", kText, "", FIELD(all->hardware.reserved_cpu_list),
     "CPUs kept for the system, such as `0-1,64`."},
    {"MEMORY", kMebibytes, "", FIELD(all->hardware.memory_mib), "Memory to offer, instead of that detected."},
    {"RESERVED_MEMORY", kReserve, "0", FIELD(all->hardware.reserved_memory_mib), "Taken off the memory."},
    {"DISK", kKibibytes, "", FIELD(all->hardware.disk_kib),
     "Disk to offer, instead of the free space in `EXECUTE`."},
    {"RESERVED_DISK", kReserve, "", FIELD(all->hardware.reserved_disk_mib), "Taken off the free disk space."},
    {"RUNBENCHMARKS", kExpression, "LastBenchmark == 0", FIELD(all->hardware.run_benchmarks),
     "When to measure `KFlops`."},
    {"STARTD_DETECT_GPUS", kClearableText, "-properties $(GPU_DISCOVERY_EXTRA)", nullptr,
     "The options of the search for GPUs. Empty or `false`: do not look."},
    {"GPU_DRIVER_TIMEOUT", {Syntax::seconds, 1, 3600}, "60", FIELD(all->hardware.gpu_driver_timeout),
     "A GPU whose driver takes longer over one call is taken off offer."},
    {"GPU_CHECK_INTERVAL", {Syntax::seconds, 1}, "300", FIELD(all->hardware.gpu_check_interval),
     "Between checks that each GPU still works."},
    {"MACHINE_RESOURCE_NAMES", kList, "", nullptr, "If set, only these custom resources count."},
    {"ARCH", kText, "", FIELD(all->platform.arch), "Replaces the detected `Arch`."},
    {"OPSYS", kText, "", FIELD(all->platform.opsys), "Replaces `OpSys`."},
    {"OPSYSLEGACY", kText, "", FIELD(all->platform.opsys_legacy), "Replaces `OpSysLegacy`."},
    {"OPSYSNAME", kText, "", FIELD(all->platform.opsys_name), "Replaces `OpSysName`."},
    {"OPSYSSHORTNAME", kText, "", FIELD(all->platform.opsys_short_name), "Replaces `OpSysShortName`."},
    {"OPSYSLONGNAME", kText, "", FIELD(all->platform.opsys_long_name), "Replaces `OpSysLongName`."},
    {"OPSYSANDVER", kText, "", FIELD(all->platform.opsys_and_version), "Replaces `OpSysAndVer`."},
    {"OPSYSMAJORVER", kCount, "", FIELD(all->platform.opsys_major_version), "Replaces `OpSysMajorVer`."},
    {"OPSYSVER", kCount, "", FIELD(all->platform.opsys_version), "Replaces `OpSysVer`."},
};

constexpr Knob kCpuKnobs[] = {
    {"ASSIGN_CPU_AFFINITY", kExpression, "true", FIELD(all->cpus.assign_affinity),
     "Pin the job to its CPUs. HTCondor's default is false."},
    {"REBALANCE_CPUS", kExpression, "true", FIELD(all->cpus.rebalance),
     "A one-CPU job may be moved; a small one also to another NUMA node, with its memory."},
    {"HIDE_OTHER_CPUS", kExpression, "true", FIELD(all->cpus.hide_others),
     "A job that counts online CPUs finds only its own."},
    {"LEND_IDLE_CPUS", kBoolean, "false", FIELD(all->cpus.lend_idle),
     "Jobs may also use CPUs that no job holds, until one does."},
    {"OVERSUBSCRIPTION_POLICY", one_of("report hold"), "report", FIELD(all->cpus.oversubscription_policy),
     "What happens to a job that runs too many threads."},
    {"OVERSUBSCRIPTION_FACTOR", kFactor, "2", FIELD(all->cpus.oversubscription_factor),
     "Too many is more than this many runnable threads per CPU."},
    {"OVERSUBSCRIPTION_GRACE", kSeconds, "60", FIELD(all->cpus.oversubscription_grace),
     "For how long a job may run too many."},
};

constexpr Knob kLayoutKnobs[] = {
    {"SLOT_LAYOUT", one_of("machine socket numa l3 kind"), "machine", FIELD(all->sizing.slot_layout),
     "One partitionable slot for each of these."},
    {"NUM_SLOTS", kCount, "", FIELD(all->sizing.untyped.count),
     "This many equal slots, if no slot type has a count."},
    {"STARTD_NAME", kText, "", FIELD(all->sizing.startd_name), "Goes between the slot's name and the host's."},
    {"STARTD_RESOURCE_PREFIX", kText, unseen("slot"), FIELD(all->sizing.untyped.name_prefix),
     "How slot names begin."},
    {"STARTD_SLOT_ATTRS", kList, "", FIELD(all->sizing.slot_attrs),
     "Attributes that each slot shows of every other, as `slot<N>_<name>`."},
    {"SYSTEM_STARTD_SLOT_ATTRS", kList, "", nullptr, "Added to `STARTD_SLOT_ATTRS`."},
    {"STARTD_JOB_ATTRS", kList, "", FIELD(all->sizing.job_attrs),
     "Attributes of the running job to copy into its slot's ad."},
    {"SYSTEM_STARTD_JOB_ATTRS", kList,
     "ImageSize, ExecutableSize, JobUniverse, NiceUser, CPUsUsage, ResidentSetSize, ProportionalSetSizeKb, "
     "MemoryUsage, DiskUsage, ScratchDirFileCount", nullptr, "Added to `STARTD_JOB_ATTRS`."},
    {"STARTD_PARTITIONABLE_SLOT_ATTRS", kList, "", FIELD(all->sizing.partitionable_slot_attrs),
     "Further attributes of dynamic slots for their parent to list, as `Child<name>`."},
    {"ADVERTISE_PSLOT_ROLLUP_INFORMATION", kBoolean, unseen("true"), FIELD(all->sizing.advertise_rollup),
     "A partitionable slot lists its dynamic slots."},
    {"MUST_MODIFY_REQUEST_EXPRS", kExpression, "false", FIELD(all->sizing.must_modify_request),
     "Refuse a request that fits only before it is rounded."},
};

constexpr Knob kSlotTypeKnobs[] = {
    {"SLOT_TYPE_<N>", kText, "", FIELD(type->shares),
     "Each slot's share, such as `25%` or `cpus=4, memory=8G, disk=auto`."},
    {"NUM_SLOTS_TYPE_<N>", kCount, "", FIELD(type->count), "How many slots of this type to make."},
    {"SLOT_TYPE_<N>_PARTITIONABLE", kBoolean, "", FIELD(type->partitionable),
     "Dynamic slots are carved from them. By default only type 0 is."},
    {"SLOT_TYPE_<N>_BACKFILL", kBoolean, "", FIELD(type->backfill),
     "They offer again what the other slots are not using."},
    {"SLOT_TYPE_<N>_NAME_PREFIX", kText, "", FIELD(type->name_prefix), "Replaces `STARTD_RESOURCE_PREFIX`."},
};

constexpr Knob kResourceKnobs[] = {
    {"MACHINE_RESOURCE_<name>", kText, "", FIELD(resource->quantity), "A count, or a list of device names."},
    {"MACHINE_RESOURCE_INVENTORY_<name>", kText, "", FIELD(resource->inventory_command),
     "A command that prints `Detected<name>`. The built-in search stands in for a missing `condor_gpu_discovery`."},
    {"OFFLINE_MACHINE_RESOURCE_<name>", kText, "", FIELD(resource->offline),
     "A count, or the devices, not to offer."},
    {"ENVIRONMENT_FOR_Assigned<name>", kText, "", FIELD(resource->environment),
     "Variables that tell a job its devices, each as `NAME` or `NAME=/pattern/replacement/`."},
    {"ENVIRONMENT_FOR_AssignedGPUs", kText, "GPU_DEVICE_ORDINAL=/(CUDA|OCL)//  CUDA_VISIBLE_DEVICES=/CUDA//",
     nullptr, "The same for GPUs."},
    {"ENVIRONMENT_VALUE_FOR_UnAssigned<name>", kText, "", FIELD(resource->unassigned_value),
     "Their value in a job that has none."},
    {"ENVIRONMENT_VALUE_FOR_UnAssignedGPUs", kText, "10000", nullptr, "The same for GPUs."},
};

constexpr Knob kSlotKnobs[] = {
    {"STARTD_ATTRS", kList, "", nullptr,
     "Macros to publish as attributes. The lists for a slot and its type add to this one."},
    {"STARTD_EXPRS", kList, "", nullptr, "The old name of `STARTD_ATTRS`; both count."},
    {"SYSTEM_STARTD_ATTRS", kList, "COLLECTOR_HOST_STRING DedicatedScheduler", nullptr,
     "Added to `STARTD_ATTRS`."},
    {"STARTD_LATCH_EXPRS", kList, "", FIELD(slot->latches),
     "Published, with the last value as `<name>Value` and the time it changed as `<name>Time`."},
    {"STARTD_HEALTH_EXPRS", kText, "", nullptr,
     "Expressions, parted by commas. `Healthy` is their minimum, and a slot takes jobs only while it is true."},
    {"SLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->clauses),
     "Macros that are published, and must be true of a job as `START` must."},
    {"PSLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->partitionable_clauses),
     "The same, but not for dynamic slots."},
    {"DSLOT_REQUIREMENTS_CLAUSES", kList, "", FIELD(slot->dynamic_clauses), "The same, for dynamic slots only."},
    {"SLOT_WEIGHT", kExpression, "Cpus", FIELD(slot->weight), "What the slot costs in fair-share accounting."},
    {"WithinResourceLimits", kExpression, "", FIELD(slot->within_resource_limits),
     "Replaces the test of whether a job fits."},
    {"MODIFY_REQUEST_EXPR_REQUESTCPUS", kExpression, "quantize(RequestCpus,{1})", nullptr,
     "Rounds a request before a dynamic slot is carved."},
    {"MODIFY_REQUEST_EXPR_REQUESTMEMORY", kExpression, "quantize(RequestMemory,{128})", nullptr,
     "The same for memory."},
    {"MODIFY_REQUEST_EXPR_REQUESTDISK", kExpression, "quantize(RequestDisk,{1024})", nullptr,
     "The same for disk."},
    {"CONSUMPTION_POLICY", kBoolean, "false", FIELD(slot->consumption_policy),
     "Size dynamic slots by the `CONSUMPTION_` expressions."},
    {"CONSUMPTION_CPUS", kExpression, "quantize(target.RequestCpus,{1})", nullptr, "The CPUs that a job takes."},
    {"CONSUMPTION_MEMORY", kExpression, "quantize(target.RequestMemory,{128})", nullptr, "The same for memory."},
    {"CONSUMPTION_DISK", kExpression, "quantize(target.RequestDisk,{1024})", nullptr, "The same for disk."},
    {"CONSUMPTION_<name>", kExpression, "", nullptr,
     "The same for a custom resource. By default, what the job requests."},
    {"NUM_CLAIMS", kCount, "", FIELD(slot->num_claims),
     "Claims that a slot with a consumption policy offers at once. By default, its CPUs."},
};
// clang-format on

constexpr KnobSection kSectionsOfSlots[] = {
    {"Hardware", Scope::machine, "", kHardwareKnobs, kPublic},
    {"Pinning", Scope::starter, "The expressions are evaluated in the job's ad.", kCpuKnobs, kPublic},
    {"Slots", Scope::machine, "", kLayoutKnobs, kPublic},
    {"Slot types", Scope::slot_type, "Type 0 is that of the slots made by `NUM_SLOTS`.", kSlotTypeKnobs,
     kPublic},
    {"Custom resources", Scope::resource, "", kResourceKnobs},
    {"Slot ads and requests", Scope::slot, kPerSlot, kSlotKnobs, kPublic},
};

}  // namespace

std::span<const KnobSection> of_slots() { return kSectionsOfSlots; }

}  // namespace startd::config::knobs
