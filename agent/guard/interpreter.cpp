#include "agent/guard/interpreter.h"

#include <unistd.h>

#include <array>

#include "probes/base/files.h"
#include "probes/base/text.h"

namespace startd::guard {

std::string interpreter_advice(const std::string& program) {
  std::array<char, 256> head{};  // as much as the kernel reads
  const Fd file = open_at(AT_FDCWD, program, O_RDONLY | O_NONBLOCK).value_or({});
  const ssize_t size = read(file.get(), head.data(), head.size());
  std::string_view line(head.data(), size > 0 ? size : 0);
  if (!line.starts_with("#!")) return "";
  line = line.substr(2, line.find('\n') - 2);
  const std::vector<std::string> words = split(line, " \t");
  if (words.empty()) return "";
  return fmt::format("{}the interpreter '{}'{}", kInterpreterAdvice, printable(trim(words[0])),
                     words.size() == 1 && line.ends_with('\r')
                         ? " with a Windows line end; save it with Unix line ends"
                         : ", which is missing here");
}

}  // namespace startd::guard
