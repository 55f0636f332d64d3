#include "agent/guard/process_stat.h"

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {

ProcessStat ProcessStat::of_self() { return ProcessStat(read_file("/proc/self/stat").value_or("")); }

ProcessStat ProcessStat::of_process(pid_t pid) {
  return ProcessStat(read_file(fmt::format("/proc/{}/stat", pid)).value_or(""));
}

ProcessStat ProcessStat::of_thread(pid_t thread) {
  return ProcessStat(read_file(fmt::format("/proc/{0}/task/{0}/stat", thread)).value_or(""));
}

char ProcessStat::state() const {
  const std::string_view text = text_of(Field::state);
  return text.empty() ? '\0' : text.front();
}

std::int64_t ProcessStat::number(Field field) const { return parse_integer(text_of(field)).value_or(0); }

std::string_view ProcessStat::text_of(Field field) const {
  // The second field is the command's name, which may itself hold spaces and brackets.
  std::size_t at = line_.rfind(')');
  for (int passed = 2; passed < static_cast<int>(field) && at != std::string::npos; ++passed)
    at = line_.find(' ', at + 1);
  if (at == std::string::npos) return {};
  const std::string_view rest = std::string_view(line_).substr(at + 1);
  return rest.substr(0, rest.find(' '));
}

}  // namespace startd::guard
