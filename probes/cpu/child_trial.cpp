#include "probes/cpu/child_trial.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::probes {
namespace {

constexpr std::string_view kTrialPassed = "\n";

void confine_trial() {
  prctl(PR_SET_DUMPABLE, 0);  // no core file
  if (const auto null = open_at(AT_FDCWD, "/dev/null", O_WRONLY)) dup2(null->get(), STDERR_FILENO);
  const rlimit time = {kTrialCpuSeconds, kTrialCpuSeconds};
  setrlimit(RLIMIT_CPU, &time);
  const std::vector<std::string> sizes = split(read_file("/proc/self/statm").value_or(""));
  if (sizes.empty()) return;
  const rlim_t bytes = parse_integer(sizes[0]).value_or(0) * sysconf(_SC_PAGESIZE) + kTrialBytes;
  const rlimit memory = {bytes, bytes};
  setrlimit(RLIMIT_AS, &memory);
}

[[noreturn]] void perform_trial(const std::function<Result<>()>& work, int report) noexcept {
  confine_trial();
  const Result<> result = work();
  _exit(write_all(report, result ? kTrialPassed : result.error().message) ? 0 : 1);
}

}  // namespace

Result<> try_in_child(std::string_view library, const std::function<Result<>()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process for {}", library);
  if (child == 0) perform_trial(work, writer.get());
  writer.reset();
  const std::string report = read_all(reader.get()).value_or("");
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) continue;
  if (report == kTrialPassed) return {};
  return report.empty() ? fail("too damaged or too large for {} to load", library) : Error{report};
}

}  // namespace startd::probes
