// A slot table on a described machine, with tenants that run nothing.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/daemon/clock.h"
#include "agent/daemon/slot_table.h"
#include "tests/unit/slots/fixtures.h"

namespace startd::daemon {

struct FakeTenant final : Tenant {
  const guard::JobStatus* job_status() const override { return nullptr; }
  bool is_local() const override { return false; }
  std::string supervisor_id() const override { return ""; }
  const classad::Ad& job_ad() const override { return job; }
  void publish(classad::Ad& /*slot_ad*/) const override {}
  void follow_state() override {}
  void assign_cpus(const guard::CpuAssignment& /*cpus*/) override {}
  bool has_settled() const override { return is_heard; }
  void sample() override {}
  double load() const override { return is_heard ? busy_cpus : 0; }
  void leave() override {}

  classad::Ad job;
  double busy_cpus = 1;
  bool is_heard = true;
};

struct TableRig {
  explicit TableRig(const slots::Knobs& knobs = {}) {
    services.node = node_of(knobs);
    begin();
    table->take_over({});
  }

  node::Node node_of(slots::Knobs knobs) const {
    knobs.push_back("EXECUTE=" + execute.path());
    const slots::TestNode made(slots::kTwoNodes, knobs);
    return {made.machine, made.settings, std::make_shared<const slots::Layout>(made.layout())};
  }

  void begin() {
    table.emplace(
        services, slots::Abilities(),
        SlotTable::Events{.changed = [this](const std::string& slot, Change how) { changes[slot] = how; },
                          .vacated = [](Slot&) {},
                          .reviewed = [] {}});
  }

  static FakeTenant& move_in(Slot& slot) {
    slot.tenant = std::make_unique<FakeTenant>();
    return dynamic_cast<FakeTenant&>(*slot.tenant);
  }

  Slot& start_job(std::int64_t cpus) {
    Slot& slot = *test::must(table->take(slots::cpus_request(cpus, 100)));
    move_in(slot).busy_cpus = static_cast<double>(cpus);
    slot.state.begin_claim(now().uptime, false);
    slot.state.begin_job(table->situation(slot));
    return slot;
  }

  // A new table with this slot, whose job has not been heard from yet.
  FakeTenant& restart_under(const Slot& old, const slots::Readings& readings = {}) {
    const Fields record = table->record_of(old);
    const double load = old.tenant->load();
    begin();
    table->poll(readings);
    FakeTenant& tenant = move_in(*test::must(table->restore(record)));
    tenant.busy_cpus = load;
    tenant.is_heard = false;
    table->take_over(records.load());
    return tenant;
  }

  void hear_from(FakeTenant& tenant) {
    tenant.is_heard = true;
    table->check_settled();
    turn();
  }

  // Runs what is due, and what that schedules in turn.
  void turn() {
    int rounds = 0;
    loop::Soon round;
    round = loop::Soon(loop, [&] {
      ++rounds;
      round.schedule();
    });
    round.schedule();
    REQUIRE(loop.run_until([&] { return rounds >= 8; }, std::chrono::seconds(60)));
  }

  std::string text(const std::string& slot, std::string_view attribute) {
    const classad::Expr* value = table->ad(*table->find(slot)).find(attribute);
    return value != nullptr ? value->to_string() : "-";
  }

  test::TempDir run;
  test::TempDir execute;
  loop::EventLoop loop;
  RecordStore records = test::must(RecordStore::open(run.path()));
  Services services{.loop = loop, .records = records};
  std::map<std::string, Change> changes;
  std::optional<SlotTable> table;
};

}  // namespace startd::daemon
