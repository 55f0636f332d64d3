// Between a container's first process (init/main.cpp) and its driver outside. Both are of one build.
//
// The first process connects, and sends an End when the job has ended. Its child connects next,
// reads an Order, answers with a Reply on the filter, and execs. Only if that fails does a second one follow.
//
// An empty Order with a socket makes the first process fork an usher (init/visits.h). That sends one byte on
// the socket, and takes an Order like the job. To each visitor it sends a Reply with a terminal, reads an
// Order whose texts are only the arguments, and sends an End.
#pragma once

#include <cstdint>

namespace startd::root::init {

inline constexpr char kSocket[] = "socket";
inline constexpr std::int64_t kKeepLimit = -2;  // -1 is no limit

// With the last few standard streams as descriptors. Then come the filter's instructions, and these texts,
// each ending in a zero: the working folder, the arguments, the variables.
struct Order {
  std::int64_t core_bytes;
  std::int64_t stack_bytes;
  std::int64_t address_space_bytes;
  std::int64_t nice;
  std::int64_t filter_bytes;
  std::int64_t text_bytes;
  std::int64_t arguments;
  std::int64_t variables;
  // How many bytes at the start of the folder and of the program stand for the sandbox, or 0. A site's
  // SINGULARITY may be a script that has put the sandbox elsewhere.
  std::int64_t folder_in_sandbox;
  std::int64_t program_in_sandbox;
};

enum class Step : std::int32_t { filter, working_folder, exec, terminal };

struct Reply {
  Step step;
  std::int32_t error;  // a filter without one comes with its listener
};

struct End {
  std::int64_t wait_status;
  std::int64_t largest_process_kib;
};

}  // namespace startd::root::init
