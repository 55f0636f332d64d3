#include "agent/guard/cpu_view.h"
#include "agent/guard/environment.h"
#include "agent/root/supervisor/protocol.h"
#include "tests/unit/support.h"

namespace startd::root {

TEST_CASE("cpuinfo keeps the job's entries and what belongs to no CPU") {
  const std::string_view power =
      "processor\t: 0\ncpu\t: POWER9\n\nprocessor\t: 1\ncpu\t: POWER9\n\n"
      "processor\t: 10\ncpu\t: POWER9\n\ntimebase\t: 512000000\n";
  CHECK(guard::filter_cpuinfo(power, {1}) == "processor\t: 1\ncpu\t: POWER9\n\ntimebase\t: 512000000\n");
}

TEST_CASE("a pool job keeps its own thread variables, and a local one does not") {
  guard::Environment environment{"OMP_NUM_THREADS=9", "AGENT_CPUS=9", "MKL_NUM_THREADS_X=9"};
  const std::vector<std::string> names{"OMP_NUM_THREADS", "MKL_NUM_THREADS"};
  guard::set_cpu_variables(environment, names, 2, {4, 5}, true);
  CHECK(environment == guard::Environment{"OMP_NUM_THREADS=9", "MKL_NUM_THREADS_X=9", "MKL_NUM_THREADS=2",
                                          "AGENT_CPUS=2", "AGENT_CPU_LIST=4-5"});
  guard::set_cpu_variables(environment, names, 2, {4, 5}, false);
  CHECK(environment.size() == 5);
  CHECK(environment[1] == "OMP_NUM_THREADS=2");
}

TEST_CASE("a message of another release is read as far as it is understood") {
  const guard::JobSpec spec{
      .arguments = {"a", "", "b\nc"}, .core_limit_bytes = 0, .guard = {.cpus = {{1}, {2, 3}}, .pin = false}};
  const guard::JobSpec decoded = test::must(guard::decode_spec(encode(spec).add("from_the_future", "1")));
  CHECK(encode(decoded).encode() == encode(spec).encode());
  CHECK(decoded.arguments == spec.arguments);
  CHECK(test::must(guard::decode_guard(Fields().add_integer("protocol", guard::kLaunchProtocol))).pin);
  CHECK(test::error_of(guard::decode_spec(Fields().add_integer("protocol", 99))).ends_with("\"99\", not 1"));
  CHECK_FALSE(decode_request(
      Fields().add_integer("protocol", guard::kLaunchProtocol).add("adopt_pid", "4294967297")));
}

}  // namespace startd::root
