// Cuts a configuration's text into logical lines: trimmed, with continuations joined, without comments.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace startd::config {

struct Line {
  std::string text;  // never empty
  int number = 0;    // where it starts
  // A continuation ran past a comment into a line that looks like a definition of its own, or 0.
  int swallowed_line = 0;
};

// Lines end in LF, CRLF or CR. A byte-order mark may start any of them, as after `cat a b`.
std::vector<Line> logical_lines(std::string_view text);

}  // namespace startd::config
