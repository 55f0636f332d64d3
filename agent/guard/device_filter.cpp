#include "agent/guard/device_filter.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <vector>

#include "probes/base/files.h"

namespace startd::guard {
namespace {

// Returns 1 to allow.
std::vector<bpf_insn> device_program(std::span<const std::uint64_t> devices) {
  std::vector<bpf_insn> code;
  const auto load = [&](std::int16_t offset) {
    code.push_back(
        {.code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = BPF_REG_2, .src_reg = BPF_REG_1, .off = offset});
  };
  const auto skip_if = [&](std::uint8_t test, unsigned value, std::int16_t count) {
    code.push_back({.code = static_cast<std::uint8_t>(BPF_JMP | test),
                    .dst_reg = BPF_REG_2,
                    .off = count,
                    .imm = static_cast<std::int32_t>(value)});
  };
  const auto answer = [&](std::int32_t verdict) {
    code.push_back({.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = verdict});
    code.push_back({.code = BPF_JMP | BPF_EXIT});
  };
  load(offsetof(bpf_cgroup_dev_ctx, access_type));
  skip_if(BPF_JSET, BPF_DEVCG_DEV_CHAR, 2);
  answer(1);
  for (const std::uint64_t device : devices) {
    load(offsetof(bpf_cgroup_dev_ctx, major));
    skip_if(BPF_JNE, major(device), 4);
    load(offsetof(bpf_cgroup_dev_ctx, minor));
    skip_if(BPF_JNE, minor(device), 2);
    answer(0);
  }
  answer(1);
  return code;
}

}  // namespace

Result<> deny_devices_v1(const std::string& folder, std::span<const std::uint64_t> devices) {
  // Below a group that lists what it allows, the kernel takes only whole entries off that list.
  const std::string allowed = TRY(read_file(folder + "/devices.list"));
  for (const std::uint64_t device : devices) {
    if (allowed.find(fmt::format("c {}:* r", major(device))) != std::string::npos)
      return fail("the agent's own cgroup allows the devices {}:* as one", major(device));
    TRY(write_file_at(AT_FDCWD, folder + "/devices.deny",
                      fmt::format("c {}:{} rwm", major(device), minor(device))));
  }
  return {};
}

Result<> deny_devices_v2(const std::string& folder, std::span<const std::uint64_t> devices) {
  const std::vector<bpf_insn> code = device_program(devices);
  // The kernel wants every byte that a command does not use to be 0.
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insn_cnt = static_cast<std::uint32_t>(code.size());
  request.insns = reinterpret_cast<std::uintptr_t>(code.data());
  request.license = reinterpret_cast<std::uintptr_t>("");
  const Fd program(static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request)));
  if (!program) return fail_errno("cannot load a device filter");

  const Fd group = TRY(open_at(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY));
  std::memset(&request, 0, sizeof request);
  request.target_fd = group.get();
  request.attach_bpf_fd = program.get();
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = BPF_F_ALLOW_MULTI;
  if (syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) != 0)
    return fail_errno("cannot put a device filter on {}", folder);
  return {};
}

}  // namespace startd::guard
