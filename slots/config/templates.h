// The templates of `use CATEGORY : NAME(arguments)`. Those for other daemons are known, but empty.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"

namespace startd::config {

struct TemplateUse {
  std::string name;  // such as "FEATURE:GPUs"
  std::string text;  // configuration lines, with the arguments in place
};

// `list` is what follows the colon: names, each perhaps with arguments, between spaces or commas.
Result<std::vector<TemplateUse>> instantiate_templates(std::string_view category, std::string_view list);

// With an empty name, whether there is such a category.
bool is_template(std::string_view category, std::string_view name);

}  // namespace startd::config
