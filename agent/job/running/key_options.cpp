#include "agent/job/running/key_options.h"

#include "probes/base/arguments.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr std::int64_t kFewestKeyBits = 256;
constexpr std::int64_t kMostKeyBits = 16384;
constexpr std::size_t kShownOptionBytes = 80;

}  // namespace

Result<std::vector<std::string>> key_options(std::string_view wanted) {
  const std::vector<std::string> words = TRY(in_context("-keygen-options", split_new_arguments(wanted)));
  std::vector<std::string> options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string flag = words[i].substr(0, 2);
    std::string value = words[i].substr(flag.size());
    if (value.empty() && i + 1 < words.size()) value = words[++i];
    const std::int64_t bits = parse_integer(value).value_or(0);
    if (flag == "-t" && (value == "rsa" || value == "ecdsa" || value == "ed25519")) {
      options.insert(options.end(), {flag, value});
    } else if (flag == "-b" && bits >= kFewestKeyBits && bits <= kMostKeyBits) {
      options.insert(options.end(), {flag, std::to_string(bits)});
    } else {
      return fail("-keygen-options takes only -t rsa, ecdsa or ed25519, and -b from {} to {}, not '{}'",
                  kFewestKeyBits, kMostKeyBits, printable(wanted.substr(0, kShownOptionBytes)));
    }
  }
  return options;
}

}  // namespace startd::job
