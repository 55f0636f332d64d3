// The text of every `use` template.
#pragma once

#include <span>
#include <string_view>

namespace startd::config {

struct Template {
  std::string_view name;  // CATEGORY:Name
  std::string_view text = {};
  int required_arguments = 0;
};

std::span<const Template> template_table();

}  // namespace startd::config
