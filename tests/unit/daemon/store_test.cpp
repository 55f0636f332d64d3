#include <cstdio>

#include "agent/daemon/control/control_protocol.h"
#include "agent/daemon/cpu_story.h"
#include "agent/daemon/node_status.h"
#include "agent/daemon/store/disk_sizes.h"
#include "agent/daemon/store/history.h"
#include "agent/daemon/store/record_store.h"
#include "probes/base/field_list.h"
#include "probes/base/files.h"
#include "slots/carving/allocation.h"
#include "slots/policy/slot_state.h"
#include "tests/unit/support.h"

namespace startd::daemon {
namespace {

using test::must;

std::string released_file(const std::string& name) {
  return must(read_file(test::source_path("tests/data/records/" + name)));
}

Fields released_record(const std::string& name) {
  const test::TempDir folder;
  folder.write("record", released_file(name));
  return must(RecordStore::open(folder.path(), "00000000-0000-0000-0000-000000000000")).load().at(0).fields;
}

// Whatever the release wrote under these names is written again, so none of it was lost in reading.
void check_fields_survive(const Fields& old, const Fields& again, std::string_view names) {
  for (const std::string& name : split(names)) {
    INFO(name);
    REQUIRE(old.has(name));
    CHECK(again.list(name) == old.list(name));
  }
}

}  // namespace

TEST_CASE("a record is replaced whole, and is of one boot") {
  const test::TempDir folder;
  RecordStore store = must(RecordStore::open(folder.path(), "first"));
  for (const char* text : {"a long first value", "a second", "3"})
    must(store.save("slot1", Fields().add("text", text)));
  must(store.save("slot2", {}));
  store.remove("slot2");
  const std::vector<Record> records = store.load();
  REQUIRE(records.size() == 1);
  CHECK(records[0].fields.text("text") == "3");
  CHECK(must(RecordStore::open(folder.path(), "second")).load().empty());
  CHECK(must(list_folder(folder.path())).empty());
}

TEST_CASE("a record that is cut short, altered or of a later release is set aside") {
  const test::TempDir folder;
  RecordStore store = must(RecordStore::open(folder.path(), "boot"));
  must(store.save("good", Fields().add("text", "value")));
  std::string bytes = must(read_file(folder.path() + "/good"));
  folder.write("short", bytes.substr(0, bytes.size() - 3));
  folder.write("later", "startd-agent-record 1\n2\n" + bytes);
  folder.write("altered", bytes.replace(bytes.find("value"), 1, "V"));
  CHECK(store.load().size() == 1);
  CHECK(join(must(list_folder(folder.path())), " ") == "altered.damaged good later.damaged short.damaged");
}

TEST_CASE("a store notices that its folder is gone, also if another has its name") {
  const test::TempDir parent;
  const std::string folder = parent.path() + "/claims";
  must(make_folder(folder, 0700));
  const RecordStore store = must(RecordStore::open(folder));
  CHECK_FALSE(store.is_gone());
  REQUIRE(std::rename(folder.c_str(), (folder + ".old").c_str()) == 0);
  CHECK(store.is_gone());
  must(make_folder(folder, 0700));
  CHECK(store.is_gone());
}

TEST_CASE("the history goes on in the file of release 0.1.0, past a damaged line") {
  const test::TempDir folder;
  folder.write("agent-history", released_file("history-1") + "{\"Cmd\": \n");
  classad::Ad job;
  job.set("Cmd", "new");
  History(folder.path()).add(job);
  const std::vector<classad::Ad> jobs = must(read_history(folder.path(), 10));
  REQUIRE(jobs.size() == 2);
  CHECK(jobs[0].integer("ExitCode") == 3);
  CHECK(jobs[1] == job);
  CHECK(must(read_history(folder.path(), 1)) == std::vector{job});
}

TEST_CASE("the history reads its older file too, and refuses a later release's") {
  const test::TempDir folder;
  CHECK(must(read_history(folder.path(), 5)).empty());
  folder.write("agent-history.old", "{\"N\": 1}\n{\"N\": 2}\n");
  folder.write("agent-history", "{\"N\": 3}\n");
  CHECK(must(read_history(folder.path(), 2)).at(0).integer("N") == 2);
  folder.write("agent-history", "# startd-agent history 2\n");
  CHECK(test::error_of(read_history(folder.path(), 2)).ends_with("written by a later release"));
}

TEST_CASE("a long history is read whole in both directions, past a line without an end") {
  constexpr int kJobs = 3000;
  const test::TempDir folder;
  std::string text;
  for (int n = 0; n < kJobs; ++n) {
    text += fmt::format("{{\"N\": {}, \"Cmd\": \"{}\"}}\n", n, std::string(n % 500, 'x'));
    if (n == 1000) folder.write("agent-history.old", std::exchange(text, ""));
    if (n == 2000) text += std::string(600'000, '{') + "\n";
  }
  folder.write("agent-history", text);
  const bool forwards = GENERATE(false, true);
  using Order = HistoryReader::Order;
  HistoryReader reader =
      must(HistoryReader::open(folder.path(), forwards ? Order::oldest_first : Order::newest_first));
  int count = 0;
  for (; const auto job = must(reader.next()); ++count) {
    if (job->integer("N") != (forwards ? count : kJobs - 1 - count)) break;
  }
  CHECK(count == kJobs);
  CHECK(reader.damaged_places().at(0).ends_with("agent-history:1001"));
}

TEST_CASE("standing orders of version 1 open whole, and no part of them passes for none") {
  const std::string stored = released_file("orders-1");
  const StandingOrders orders = must(StandingOrders::decode(stored));
  CHECK((orders.drain->until == 1'798'800'000 && orders.drain->peaceful && orders.off));
  CHECK(orders.encode() == stored);
  for (std::size_t size = 0; size < stored.size(); ++size) {
    const Result<StandingOrders> cut = StandingOrders::decode(stored.substr(0, size));
    CHECK((!cut || cut->drain));
  }
  CHECK(test::error_of(StandingOrders::decode("startd-agent-orders 1\n2\n")).ends_with("later release"));
}

TEST_CASE("a slot's story keeps its first CPUs and its last moves") {
  CpuStory story;
  story.begin({0, must(CpuSet::parse("0")), "the best fit"});
  for (int cpu = 1; cpu <= 9; ++cpu)
    story.note_move({cpu, must(CpuSet::parse(std::to_string(cpu))), "to make room"});
  story = must(read_fields<CpuStory>(write_fields(story, CpuStory::kFields), CpuStory::kFields));
  classad::Ad ad;
  story.describe(ad);
  CHECK((ad.string("FirstCpuList") == "0" && ad.integer("NumCpuMoves") == 9));
  CHECK(ad.find("CpuMoves")->list()->size() == 5);
  CHECK(ad.find("CpuMoves")->list()->back().ad()->string("CpuList") == "9");
  story.begin_job();
  story.describe(ad = {});
  CHECK((ad.size() == 1 && ad.string("CpuChoice") == "its claim was moved there to make room"));
}

TEST_CASE("the slot in a record of release 0.1.0 opens whole") {
  const Fields record = released_record(GENERATE("claim-1", "local-1"));
  const Fields allocation = must(Fields::decode(record.text("allocation")));
  CHECK(must(slots::Allocation::from_fields(allocation)).to_fields().encode() == allocation.encode());
  const Fields state = must(Fields::decode(record.text("state")));
  check_fields_survive(
      state, must(policy::SlotState::from_fields(state)).to_fields(),
      "state activity entered_state entered_activity claim_start claim_running claim_suspended "
      "jobs_started kill_time has_job job_start job_running job_suspended pledged_vacate_time");
}

TEST_CASE("the request and the drain of release 0.1.0 open whole") {
  const Fields sent = must(Fields::decode(released_record("local-1").text("request")));
  const local::RunRequest request = must(control::decode_run_request(sent));
  CHECK_FALSE(request.wait);  // which the release says by leaving it out
  check_fields_survive(sent, control::encode(request), "command cpus gpus can_be_movable memory word");
  CHECK_FALSE(control::encode(request).has("wait"));

  const Fields drain = released_record("drain-1");
  check_fields_survive(drain, must(ActiveDrain::from_fields(drain)).to_fields(),
                       "id reason then started_at start");
}

TEST_CASE("a request for a run is checked") {
  const auto [name, value] = GENERATE(std::pair<std::string, std::string>("cpus", "0"),
                                      std::pair<std::string, std::string>("cpus", "4294967297"),
                                      std::pair<std::string, std::string>("gpus", "-1"),
                                      std::pair<std::string, std::string>("memory", "0"));
  const std::string good = control::encode(local::RunRequest{.command = {"true"}}).encode();
  CHECK(control::decode_run_request(must(Fields::decode(good))));
  CHECK_FALSE(control::decode_run_request(must(Fields::decode(Fields().add(name, value).encode() + good))));
}

TEST_CASE("a disk keeps its size under jobs, and grows only clearly") {
  const DiskSizes idle = must(DiskSizes::from_fields(DiskSizes{{{"/a", {"1", 1000}}}}.to_fields()));
  DiskSizes sizes{{{"/a", {"1", 300}}, {"/b", {"1", 300}}, {"/c", {"2", 50}}}};
  sizes.keep(idle);
  CHECK(sizes.volumes["/b"].free_kib == 1000);
  CHECK(sizes.volumes["/c"].free_kib == 50);
  CHECK_FALSE(sizes.grow({{"/a", 1020}, {"/c", 10}, {"/unknown", 9000}}));
  CHECK(sizes.grow({{"/a", 2000}}));
  sizes.add("/a", 5);
  CHECK(sizes.volumes["/b"].free_kib == 2005);
}

TEST_CASE("condor_history is told how many GPUs a job had") {
  classad::Ad entry;
  entry.set("JobId", "7.0");
  CHECK_FALSE(as_condor_job(entry).value().contains("GPUsProvisioned"));
  entry.set("AssignedGPUs", "GPU-a,GPU-b");
  CHECK(as_condor_job(entry).value().integer("GPUsProvisioned") == 2);
}

}  // namespace startd::daemon
