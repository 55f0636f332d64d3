// Descriptors, with notes on them, that a job's supervisor keeps for the next daemon.
#pragma once

#include <string_view>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/fields.h"

namespace startd::daemon {

class Parcel {
 public:
  // What seal() gave, to this daemon or an earlier one. It stays whole. Empty if it is of another version.
  static Parcel open(const Fd& sealed);
  // A socket in whose queue all of it waits, so that none of it is among the descriptors of root.
  Result<Fd> seal() const;

  // Notes under `name` in `fields` where the descriptor is, if it is open. It must stay so until seal().
  void put(Fields& fields, std::string_view name, const Fd& fd);
  Fd take(const Fields& fields, std::string_view name);

  Fields notes;

 private:
  std::vector<int> packed_;
  std::vector<Fd> unpacked_;
};

}  // namespace startd::daemon
