#include "agent/daemon/store/standing_orders.h"

#include <unistd.h>

#include <cstdio>

#include "probes/base/files.h"
#include "probes/base/paths.h"
#include "slots/classad/ad_fields.h"

namespace startd::daemon {
namespace {

constexpr std::int64_t kOrdersVersion = 1;
constexpr std::string_view kOrdersMark = "startd-agent-orders";

constexpr auto kDrainFields = [](auto& drain, auto& field) {
  field("id", drain.id);
  field("reason", drain.reason);
  field("then", drain.then);
  field("started_at", drain.started_at);
  field("start", drain.start);
  field("until", drain.until);
  field.flag("peaceful", drain.peaceful);
  field("requester", drain.requester);
};

constexpr auto kOrderFields = [](auto& orders, auto& field) {
  field("drain", orders.drain);
  field.nested("off", orders.off, [](auto& off, auto& part) {
    part("speed", off.speed);
    part("requester", off.requester);
  });
};

Result<> write_to_disk(const std::string& path, std::string_view content) {
  const Fd file = TRY(open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0644));
  TRY(in_context(path, write_all(file.get(), content)));
  if (fsync(file.get()) != 0) return fail_errno("cannot write {}", path);
  return {};
}

}  // namespace

Fields ActiveDrain::to_fields() const { return write_fields(*this, kDrainFields); }

Result<ActiveDrain> ActiveDrain::from_fields(const Fields& fields) {
  constexpr policy::Seconds kLatestTime = policy::Seconds{1} << 40;
  ActiveDrain drain = TRY(read_fields<ActiveDrain>(fields, kDrainFields));
  for (const policy::Seconds time : {drain.started_at, drain.until.value_or(0)}) {
    if (time < 0 || time > kLatestTime) return fail("the drain has a bad time");
  }
  return drain;
}

Result<StandingOrders> StandingOrders::decode(std::string_view bytes) {
  const Fields fields = TRY(Fields::decode(bytes));
  if (fields.integer(kOrdersMark) > kOrdersVersion) return fail("it was written by a later release");
  StandingOrders orders = TRY(read_fields<StandingOrders>(fields, kOrderFields));
  if (!fields.has(kOrdersMark) || (!orders.drain && !orders.off)) return fail("it holds no order");
  return orders;
}

std::string StandingOrders::encode() const {
  FieldWriter writer{Fields().add_integer(kOrdersMark, kOrdersVersion)};
  kOrderFields(*this, writer);
  return writer.fields.encode();
}

std::string orders_path(const std::string& spool, const std::string& startd_name) {
  return fmt::format("{}/agent-orders{}{}", spool, startd_name.empty() ? "" : "-",
                     join(split(startd_name, "/"), "_"));
}

Result<StandingOrders> load_orders(const std::string& path) {
  const Result<std::string> bytes = read_file(path);
  if (!bytes) return bytes.error().code == ENOENT ? Result<StandingOrders>(StandingOrders()) : bytes.error();
  return in_context(path, StandingOrders::decode(*bytes));
}

Result<> save_orders(const std::string& path, const StandingOrders& orders) {
  if (orders.drain || orders.off) {
    const std::string draft = path + ".tmp";
    TRY(write_to_disk(draft, orders.encode()));
    if (std::rename(draft.c_str(), path.c_str()) != 0) return fail_errno("cannot write {}", path);
  } else if (unlink(path.c_str()) != 0) {
    return errno == ENOENT ? Result<>() : fail_errno("cannot remove {}", path);
  }
  const Fd folder = TRY(open_at(AT_FDCWD, folder_of(path), O_RDONLY | O_DIRECTORY));
  if (fsync(folder.get()) != 0) return fail_errno("cannot write {}", path);
  return {};
}

}  // namespace startd::daemon
