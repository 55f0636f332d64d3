#include "agent/daemon/live_setup.h"

#include <algorithm>
#include <utility>

#include "agent/root/supervisor/supervisor_link.h"
#include "probes/gpu/survey.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kPatienceUnderJobs{10};
// Each GPU that is not in use takes seconds to wake, for us and again for the site's program.
constexpr std::chrono::seconds kPatienceUnderJobsWithGpus{60};
constexpr std::chrono::seconds kLongestSetupPause{60};
constexpr const char* kDisksRecord = "disks";

// A sandbox is there only while its supervisor's record is.
bool has_sandboxes(const std::string& jobs_folder) { return !root::list_supervisors(jobs_folder).empty(); }

}  // namespace

Result<FirstSetup> prepare_first(root::DaemonStart& start, const std::vector<Record>& stored) {
  // Encoding also looks up the accounts behind USERNAME and TILDE, so that the loop never has to.
  FirstSetup first{
      .config = start.settings.config->encode(),
      .options = {.keeper = start.privileges, .remote_knobs = {start.settings, start.folders.spool}}};
  bool has_jobs = has_sandboxes(start.jobs_folder);
  first.disks_count_sandboxes = has_jobs;
  for (const auto& [name, record] : stored) {
    if (const Result<slots::Allocation> held = SlotTable::allocation_in(record)) {
      first.options.held += held->resources;
      has_jobs = true;
    }
  }
  if (has_jobs)
    first.options.patience = probes::has_gpu_driver() ? kPatienceUnderJobsWithGpus : kPatienceUnderJobs;
  if (const auto disks = std::ranges::find(stored, kDisksRecord, &Record::name);
      disks != stored.end() && has_jobs) {
    first.options.disks_under_jobs = DiskSizes::from_fields(disks->fields).value_or({});
    first.disks_count_sandboxes = false;
  }
  first.setup = prepare(std::move(start.machine), std::move(start.settings), first.options);
  if (!first.setup.fault.empty() && !has_jobs) return Error{first.setup.fault};
  return first;
}

LiveSetup::LiveSetup(Services& services, SlotTable& table, const FirstSetup& first, Events events)
    : services_(services),
      table_(table),
      events_(std::move(events)),
      keeper_(first.options.keeper),
      config_(first.config),
      disks_(first.setup.disks),
      disks_count_sandboxes_(first.disks_count_sandboxes) {
  store_disks();
}

loop::Background LiveSetup::prepare(const std::string& config, std::function<void(Result<Setup>)> done) {
  SetupOptions options{.keeper = keeper_, .remote_knobs = services_.remote_knobs};
  if (has_sandboxes(services_.jobs_folder)) options.disks_under_jobs = disks_;
  for (const slots::Allocation& held : table_.manager().allocations()) options.held += held.resources;
  return loop::in_background(
      services_.loop, [config, options] { return prepare_again(config, options); }, std::move(done));
}

void LiveSetup::put_in_force(std::string config, Setup setup) {
  log_findings(setup);
  config_ = std::move(config);
  services_.node = std::move(setup.node);
  services_.plugins = std::move(setup.plugins);
  services_.features = std::move(setup.features);
  disks_ = std::move(setup.disks);
  store_disks();
  events_.resized();
  set_fault("");
  events_.replaced();
}

void LiveSetup::set_fault(const std::string& fault) {
  table_.set_fault(FaultSource::configuration, join(split(fault, "\n"), "; "));
  retry_ = {};
  pause_ = fault.empty() ? std::chrono::seconds(1) : std::min(2 * pause_, kLongestSetupPause);
  retry_timer_ = fault.empty() ? loop::Timer() : loop::Timer(services_.loop, pause_, [this] { retry(); });
}

// Nobody has asked for the files to be read again.
void LiveSetup::retry() {
  retry_ = prepare(config_, [this](Result<Setup> setup) {
    if (!setup || !setup->fault.empty()) return set_fault(setup ? setup->fault : setup.error().message);
    put_in_force(config_, *std::move(setup));
  });
}

void LiveSetup::store_disks() {
  if (disks_count_sandboxes_ || disks_.volumes.empty()) return;
  (void)services_.records.save(kDisksRecord, disks_.to_fields().add("kind", kDisksRecord));
}

void LiveSetup::follow_disks() {
  const bool adds_sandboxes = !disks_.volumes.empty() && std::exchange(disks_count_sandboxes_, false);
  for (auto& [name, slot] : table_.slots()) {
    if (!adds_sandboxes || !slot.tenant) continue;
    const classad::Ad& ad = table_.ad(slot);
    disks_.add(table_.settings_of(slot).execute,
               std::min(ad.integer("DiskUsage").value_or(0), ad.integer("Disk").value_or(0)));
  }
  if (!disks_.grow(table_.readings().free_disk_kib) && !adds_sandboxes) return;
  store_disks();
  if (table_.has_fault(FaultSource::configuration)) return;
  node::Node& node = services_.node;
  const Result<node::Node> resized =
      node::make_node(node.machine, node.settings, node.layout->inventory, disks_.volumes);
  if (!resized) return;
  node.layout = resized->layout;
  events_.resized();
}

}  // namespace startd::daemon
