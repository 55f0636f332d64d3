// The options of condor_gpu_discovery, as the built-in search takes them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace startd::config {

struct GpuOptions {
  enum class Naming { short_uuid, uuid, index };

  static GpuOptions parse(const std::vector<std::string>& words);

  Naming naming = Naming::short_uuid;
  std::string prefix;                // of ids by index, and of properties that are not nested
  std::vector<std::string> devices;  // empty: all
  std::int64_t copies = 1;
  bool divides_memory = false;
  bool is_packed = false;  // the copies of a GPU follow each other
  bool is_nested = true;
  bool has_extra = false;
  bool has_dynamic = false;
  bool wants_cuda = false;
  bool wants_hip = false;
  std::vector<std::string> unknown;  // what only the program itself can do, or nothing can
};

}  // namespace startd::config
