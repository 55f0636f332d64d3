#include "agent/guard/affinity_filter.h"

#include "tests/unit/supervisor/keeper_fixture.h"

namespace startd::root {

TEST_CASE("under the filter, binding to a missing CPU succeeds and changes nothing") {
  if (!runs_if(guard::can_ignore_affinity_calls(), "seccomp")) return;
  CHECK(holds_in_child([] {
    const CpuSet before = must(guard::affinity_of(0));
    return guard::ignore_affinity_calls() && guard::set_affinity(0, {8000}) &&
           must(guard::affinity_of(0)) == before;
  }));
}

#ifdef __x86_64__
TEST_CASE("the filter also covers 32-bit programs", "[kernel]") {
  const auto bind_to_nothing = [] {
    int result = 241;  // sched_setaffinity
    asm volatile("int $0x80" : "+a"(result) : "b"(0), "c"(0), "d"(0) : "r8", "r9", "r10", "r11", "memory");
    return result;
  };
  const bool has_abi = holds_in_child([&] { return bind_to_nothing() == -EINVAL; });
  if (!runs_if(has_abi && guard::can_ignore_affinity_calls(), "seccomp and the 32-bit ABI")) return;
  CHECK(holds_in_child([&] { return guard::ignore_affinity_calls() && bind_to_nothing() == 0; }));
}
#endif

}  // namespace startd::root
