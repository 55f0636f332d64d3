// What the tests of the job layer share.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "probes/base/files.h"
#include "slots/classad/ad_text.h"
#include "tests/unit/support.h"

namespace startd::job {

using test::error_of;
using test::must;
using test::TempDir;
using Names = std::vector<std::string>;

// From the inside of an ad in new syntax: `Cmd = "x"; Out = "y"`.
inline classad::Ad ad_of(const std::string& attributes) {
  return must(classad::parse_ad("[" + attributes + "]"));
}

inline void link_in(const TempDir& folder, const std::string& name, const std::string& target) {
  REQUIRE(symlink(target.c_str(), (folder.path() + "/" + name).c_str()) == 0);
}

inline std::string write_program(const TempDir& folder, const std::string& name, const std::string& script) {
  std::string path = folder.write(name, "#!/bin/sh\n" + script + "\n");
  chmod(path.c_str(), 0755);
  return path;
}

inline std::string content_of(const TempDir& folder, const std::string& name) {
  return must(read_file(folder.path() + "/" + name));
}

}  // namespace startd::job
