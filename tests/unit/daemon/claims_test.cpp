#include "agent/daemon/claims/claim.h"
#include "probes/base/files.h"
#include "tests/unit/daemon/table_rig.h"

namespace startd::daemon {
namespace {

using test::must;

// As 0.1.0 wrote it, with a running job.
Fields released_claim() {
  const Fields envelope =
      must(Fields::decode(must(read_file(test::source_path("tests/data/records/claim-1")))));
  return must(Fields::decode(envelope.text("body")));
}

// Claims without a pool. No request for a supervisor is granted.
struct ClaimRig : TableRig {
  ClaimRig() {
    services.to_launcher = [this](const ChannelMessage&) { ++launches; };
  }

  Claim& claim(const std::string& job) {
    Slot& slot = *must(table->take(slots::cpus_request(1, 100)));
    must(Claim::begin(context, slot, id, {.claim = id, .job = slots::ad_from(job)}, 3));
    return dynamic_cast<Claim&>(*slot.tenant);
  }

  const wire::ClaimId id = must(wire::ClaimId::parse(released_claim().text("claim")));
  int launches = 0;
  std::vector<std::string> ended;
  NodeHealth health{services, *table, [] {}};
  ClaimContext context{services,
                       *table,
                       health,
                       HostNames(loop),
                       {},
                       [this](const wire::ClaimId& claim, const std::string&) { ended.push_back(claim.public_text()); }};
};

}  // namespace

TEST_CASE("a claim record of the first release opens whole") {
  const ClaimRecord record = must(ClaimRecord::from_fields(released_claim()));
  CHECK(record.alive_interval == 10);
  CHECK(record.claimant.string("RemoteUser") == "submitter@localhost");
  CHECK(record.job.string("GlobalJobId") == "localhost#6.0#1798207840");
  REQUIRE(record.activation);
  CHECK(record.activation->supervisor == "slot1_1-194dc2f3");
  CHECK(record.activation->site.transfers_files);
  CHECK(record.activation->fate.may_reconnect);
  CHECK_FALSE(record.activation->fate.failure);
}

TEST_CASE("a job's fate outlasts the daemon, and a flag that was left out is false") {
  ClaimRecord record{
      .activation = ActivationRecord{
          .fate = {job::Stop::graceful, {"drained", policy::Cause::drain}, true, job::Hold{21, 4, "why"}}}};
  const job::Fate fate = must(ClaimRecord::from_fields(record.to_fields({}))).activation->fate;
  CHECK((fate.stop == job::Stop::graceful && fate.stopped_because.cause == policy::Cause::drain &&
         fate.wants_final_output));
  CHECK(fate.failure == job::Hold{21, 4, "why"});

  const Fields old = Fields()
                         .add("job", "[]")
                         .add("claimant", "[]")
                         .add("activation", Fields().add("stop_cause", "34").encode());
  const ActivationRecord activation = *must(ClaimRecord::from_fields(old)).activation;
  CHECK_FALSE((activation.site.transfers_files || activation.fate.may_reconnect));
  CHECK(activation.fate.stopped_because.cause == policy::Cause::unspecified);
}

TEST_CASE("a claim is stored before it is granted, shows in its slot, and leaves nothing when released") {
  ClaimRig rig;
  Claim& claim = rig.claim(
      R"([User = "ann@site"; AccountingGroup = "g.ann"; ConcurrencyLimits = strcat("cpu", TARGET.Cpus)])");
  const std::string slot = claim.slot().name;
  CHECK(rig.text(slot, "State") == "\"Claimed\"");
  CHECK(rig.text(slot, "AccountingGroup") == "\"g.ann@site\"");
  CHECK(rig.text(slot, "ConcurrencyLimits") == "\"cpu1\"");
  const auto is_stored = [&] { return std::ranges::count(rig.records.load(), slot, &Record::name) == 1; };
  CHECK(is_stored());
  CHECK_FALSE(claim.locate({rig.id, "no job"}));

  claim.release();
  rig.turn();
  CHECK(rig.ended == std::vector{rig.id.public_text()});
  CHECK(rig.table->find(slot) == nullptr);
  CHECK_FALSE(is_stored());
}

TEST_CASE("a restored claim whose supervisor has gone is idle") {
  ClaimRig rig;
  CHECK(must(Claim::restore(rig.context, released_claim())) == rig.id);
  CHECK(rig.text("slot1_1", "Activity") == "\"Idle\"");
  CHECK(rig.text("slot1_1", "RemoteUser") == "\"submitter@localhost\"");
}

TEST_CASE("a verdict against the node closes it only once the trial has failed") {
  ClaimRig rig;
  const classad::Ad job = slots::ad_from(R"([User = "ann@site"; GlobalJobId = "1"])");
  const slots::Allocation slot{.slot_id = 1, .dynamic_id = 1};
  const auto enforce = [&](job::Party party) {
    return rig.health.enforce({party, {6, 2, "why"}}, job, slot).code;
  };
  CHECK(enforce(job::Party::job) == 6);
  CHECK(enforce(job::Party::unknown_user) == 0);
  CHECK(rig.text("slot1", "UsersWithoutAccount") == "{ \"ann@site\" }");
  CHECK(rig.launches == 0);

  CHECK(enforce(job::Party::node) == 0);
  CHECK(rig.launches == 1);
  CHECK(rig.table->status().fault.empty());
  rig.loop.run_until([&] { return rig.health.has_result(); }, std::chrono::seconds(20));
  CHECK(rig.table->status().fault.starts_with("a trial job cannot start"));
}

}  // namespace startd::daemon
