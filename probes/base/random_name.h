#pragma once

#include <string>

namespace startd {

// 16 hexadecimal digits that nobody can guess.
std::string random_name();

}  // namespace startd
