// What our seccomp filters are written with.
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace startd::guard {

struct CallNumbers {
  std::uint32_t abi;
  std::uint32_t set_affinity;
  std::uint32_t seccomp;
  std::uint32_t ioctl;
};

// Every ABI that a program on this kernel may use.
inline std::vector<CallNumbers> call_numbers() {
#if defined(__x86_64__) || defined(__i386__)
  constexpr std::uint32_t kX32 = 0x40000000;
  return {{AUDIT_ARCH_X86_64, 203, 317, 16},
          {AUDIT_ARCH_X86_64, kX32 | 203, kX32 | 317, kX32 | 514},
          {AUDIT_ARCH_I386, 241, 354, 54}};
#elif defined(__aarch64__) || defined(__arm__)
  return {{AUDIT_ARCH_AARCH64, 122, 277, 29}, {AUDIT_ARCH_ARM, 241, 383, 54}};
#elif defined(__powerpc__)
  return {
      {AUDIT_ARCH_PPC64LE, 222, 358, 54}, {AUDIT_ARCH_PPC64, 222, 358, 54}, {AUDIT_ARCH_PPC, 222, 358, 54}};
#elif defined(__s390__)
  return {{AUDIT_ARCH_S390X, 239, 348, 54}, {AUDIT_ARCH_S390, 239, 348, 54}};
#elif defined(__riscv)
  return {{AUDIT_ARCH_RISCV64, 122, 277, 29}, {AUDIT_ARCH_RISCV32, 122, 277, 29}};
#else
  return {};
#endif
}

inline sock_filter load_word(std::size_t offset) {
  return BPF_STMT(BPF_LD | BPF_W | BPF_ABS, static_cast<std::uint32_t>(offset));
}

inline sock_filter load_int_argument(std::size_t index) {
  const std::size_t low_half = std::endian::native == std::endian::big ? sizeof(std::uint32_t) : 0;
  return load_word(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t) + low_half);
}

inline sock_filter load_high_half_of_argument(std::size_t index) {
  const std::size_t high_half = std::endian::native == std::endian::big ? 0 : sizeof(std::uint32_t);
  return load_word(offsetof(seccomp_data, args) + index * sizeof(std::uint64_t) + high_half);
}

// The jumps count the instructions that they skip.
inline sock_filter jump_if(int test, std::uint32_t value, std::size_t then, std::size_t otherwise) {
  return BPF_JUMP(static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), value, static_cast<std::uint8_t>(then),
                  static_cast<std::uint8_t>(otherwise));
}

inline sock_filter verdict(std::uint32_t action) { return BPF_STMT(BPF_RET | BPF_K, action); }

}  // namespace startd::guard
