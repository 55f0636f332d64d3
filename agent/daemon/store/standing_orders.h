// The orders that last until they are undone, through restarts and reboots: a drain, and condor_off.
#pragma once

#include <optional>
#include <string>

#include "agent/pool/server/requests.h"
#include "probes/base/fields.h"
#include "slots/policy/moment.h"

namespace startd::daemon {

struct ActiveDrain {
  static Result<ActiveDrain> from_fields(const Fields& fields);
  Fields to_fields() const;

  std::string id;
  std::string reason;
  pool::DrainRequest::Then then = pool::DrainRequest::Then::stay_drained;
  std::optional<classad::Expr> start;  // jobs that meet it may still start
  policy::Seconds started_at = 0;      // wall time, like the next
  std::optional<policy::Seconds> until;
  bool peaceful = false;
  std::string requester;
};

struct SwitchOff {
  pool::PowerRequest::Speed speed = pool::PowerRequest::Speed::graceful;
  std::string requester;
};

struct StandingOrders {
  static Result<StandingOrders> decode(std::string_view bytes);
  std::string encode() const;

  std::optional<ActiveDrain> drain;
  std::optional<SwitchOff> off;
};

// Nodes of different names may share a SPOOL.
std::string orders_path(const std::string& spool, const std::string& startd_name);
// None if there is no file.
Result<StandingOrders> load_orders(const std::string& path);
// Waits for the disk, since a reboot may be next. Without any order, it removes the file.
Result<> save_orders(const std::string& path, const StandingOrders& orders);

}  // namespace startd::daemon
