// A process of root's that lets one worker use the file store for one owner's inputs.
//
// The worker sends one `ask` at a time:
//   find  gives the `version` that the store has of `key`, and any file of it, open for reading.
//         It first waits for any other job that is fetching the key, and may then make others wait.
//   keep  stores that `version` of the key, with a copy of any file that is attached, unless another job has
//         stored one since. Others go on.
//   done  lets others go on.
// Each is answered. The clerk ends when the socket closes, and reads no byte of a file but to copy it.
#pragma once

#include <string>

#include "agent/guard/file_store.h"

namespace startd::root {

// `execute` is the open folder. Workers with different `owner`s have no key in common.
Result<> fork_cache_clerk(Fd socket, int execute, const std::string& owner,
                          const guard::FileStore::Limits& limits);

}  // namespace startd::root
