#include "probes/base/result.h"

#include <system_error>

namespace startd {

Error system_error(int code, std::string_view what) {
  return {fmt::format("{}: {}", what, std::generic_category().message(code)), code};
}

}  // namespace startd
