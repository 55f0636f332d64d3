// How much disk the slots divide: what is free without any job's files.
//
// That cannot be measured while jobs run, so it is remembered, also across restarts.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "probes/base/fields.h"
#include "slots/sizing/layout.h"

namespace startd::daemon {

struct DiskSizes {
  static Result<DiskSizes> from_fields(const Fields& fields);
  Fields to_fields() const;

  // For a measurement under jobs: no file system counts for less than it did in `earlier`.
  void keep(const DiskSizes& earlier);
  // Takes up a file system that turns out to have clearly more, as when old files are gone. False if none
  // has.
  bool grow(const std::map<std::string, std::int64_t>& free_kib_by_folder);
  // For a measurement under jobs, if nothing is remembered.
  void add(const std::string& folder, std::int64_t used_kib);

  slots::Volumes volumes;
};

}  // namespace startd::daemon
