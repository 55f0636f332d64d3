// The records that let a restarted daemon take over: one file each, replaced whole.
//
// They describe processes and network peers, which do not outlive a reboot, so they are not synced to the
// disk, and those of an earlier boot are dropped. docs/internals/formats.md has the format.
#pragma once

#include <string>
#include <vector>

#include "probes/base/fd.h"
#include "probes/base/fields.h"

namespace startd::daemon {

inline constexpr std::int64_t kRecordVersion = 1;

struct Record {
  std::string name;
  Fields fields;
};

class RecordStore {
 public:
  static Result<RecordStore> open(const std::string& folder);
  // As if this were the id of the present boot.
  static Result<RecordStore> open(const std::string& folder, std::string_view boot);

  // Names in the log each record that cannot be read, and sets it aside as NAME.damaged.
  std::vector<Record> load();
  Result<> save(const std::string& name, const Fields& fields);
  void remove(const std::string& name);
  // Whether the folder has been removed or replaced since it was opened.
  bool is_gone() const;
  void set_aside(const std::string& name, const Error& why);

 private:
  RecordStore(std::string path, Fd folder, std::string boot)
      : path_(std::move(path)), folder_(std::move(folder)), boot_(std::move(boot)) {}

  // Nothing for a record of an earlier boot.
  Result<std::optional<Fields>> read(const std::string& name) const;

  std::string path_;
  Fd folder_;
  std::string boot_;
};

}  // namespace startd::daemon
