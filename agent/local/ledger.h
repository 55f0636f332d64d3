// The file in which one user's `agent run` commands record what they hold and wait for.
//
// Each run keeps a FIFO of its own open beside it. The kernel closes that however the run ends, so an entry
// is alive exactly while its FIFO has a reader. A byte in the FIFO means "your entry needs attention", and
// is taken out only once that is done.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/fd.h"
#include "slots/carving/allocation.h"

namespace startd::local {

struct LedgerEntry {
  std::string id;
  std::string outer_id;  // the run inside whose job this one was started; they do not compete
  pid_t pid = 0;
  std::vector<std::string> command;
  CpuSet offered;                         // the CPUs of the machine, as this run sees it
  std::string layout;                     // equal for runs that divide them into the same slots
  std::optional<slots::Allocation> slot;  // none while it waits
  bool borrows = false;
  CpuSet borrowed;
};

using LedgerEntries = std::vector<LedgerEntry>;  // in order of arrival

class Ledger {
 public:
  // Keeps others out, and keeps Ctrl-Z from stopping us meanwhile.
  class Lock {
   public:
    explicit Lock(const Ledger& ledger);
    ~Lock();
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    int file_;
    sigset_t mask_{};
  };

  // In `run_folder` if the user can write there, else in a folder that all the user's sessions agree on.
  static Result<Ledger> open(const std::optional<std::string>& run_folder);
  // Nothing if no run has made it. It cannot be locked.
  static std::optional<Ledger> open_existing(const std::optional<std::string>& run_folder);

  // The same for all runs that share this ledger, and for no others on this host.
  std::string identity() const;

  // A damaged file, or one of another version, is an error only while runs that it may list are alive.
  Result<LedgerEntries> load() const;
  Result<> save(const LedgerEntries& entries) const;

  // The reading end, which keeps the run alive.
  Result<Fd> create_fifo(const std::string& id) const;
  // A writing end, on which poll() gives POLLERR once the run is dead, and POLLOUT while it has nothing to
  // attend to. Fails with ENXIO or ENOENT if it is dead already.
  Result<Fd> watch(const std::string& id) const;
  bool is_alive(const std::string& id) const;
  void poke(const std::string& id) const;

  void keep_cleanup_record(const std::string& id, const Fields& cleanup) const;
  // Ends what is left of a dead run's job. False if something will not end.
  bool end_remains(const std::string& id) const;
  void remove_files(const std::string& id) const;

 private:
  Ledger(Fd folder, std::string path) : folder_(std::move(folder)), path_(std::move(path)) {}

  Fd folder_;
  std::string path_;
  Fd lock_file_;
};

}  // namespace startd::local
