// What a C library would give a program that cannot count on one: its entry, and system calls.
#pragma once

#include <cstdint>
#include <type_traits>

extern "C" [[noreturn]] void run_init(long* stack);

#if defined(__x86_64__)
asm(".text\n.globl _start\n_start: xor %ebp, %ebp\nmov %rsp, %rdi\nand $-16, %rsp\ncall run_init");

inline long raw_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}
#elif defined(__aarch64__)
asm(".text\n.globl _start\n_start: mov x29, 0\nmov x0, sp\nbl run_init");

inline long raw_call(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}
#endif

template <typename T>
long as_word(T value) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// A failure is the negative errno.
template <typename... Arguments>
long call(long number, Arguments... arguments) {
  return raw_call(number, as_word(arguments)...);
}

// The compiler may call these by itself.
extern "C" void* memset(void* to, int value, unsigned long size) noexcept {
  while (size > 0) static_cast<volatile char*>(to)[--size] = static_cast<char>(value);
  return to;
}

extern "C" void* memcpy(void* to, const void* from, unsigned long size) noexcept {
  for (; size > 0; --size)
    static_cast<volatile char*>(to)[size - 1] = static_cast<const char*>(from)[size - 1];
  return to;
}
