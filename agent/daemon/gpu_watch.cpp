#include "agent/daemon/gpu_watch.h"

#include <algorithm>
#include <set>

#include "agent/guard/process.h"
#include "probes/base/log.h"
#include "slots/sizing/gpus.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kGpuMeterPeriod{1};
// A check starts CUDA, so jobs that fail in a row must not cause one each.
constexpr std::chrono::seconds kLeastBetweenGpuChecks{10};
constexpr std::chrono::seconds kMostBetweenChecksOfFaults{60};

// What keeps the node from guarding or measuring its GPUs.
void warn_of_gpu_limits(const slots::CustomResource& gpus, bool hides, std::string_view enforcement) {
  const auto unknown =
      std::ranges::find_if(gpus.devices, [](const slots::Device& device) { return !device.gpu; });
  if (gpus.quantity > 0 && (unknown != gpus.devices.end() || !gpus.is_named())) {
    log::warning(
        "cannot tell which of this machine's GPUs {} is, so its jobs are not measured and can open all",
        gpus.is_named() ? unknown->id : "each of MACHINE_RESOURCE_GPUs");
  }
  if (hides && gpus.is_named() && !enforcement.starts_with("cgroup"))
    log::info("jobs get no cgroups here, so they are told their GPUs but can open the others");
}

}  // namespace

void GpuWatch::configure() {
  const slots::CustomResource* gpus = inventory().gpus.empty() ? nullptr : inventory().find(slots::kGpus);
  if (gpus != nullptr) {
    warn_of_gpu_limits(*gpus, services_.node.settings.jobs.hide_gpu_devices,
                       table_.builder().machine_ad()->string("CpuEnforcement").value_or(""));
  }
  has_gpus_ = gpus != nullptr && std::ranges::any_of(gpus->devices, [this](const slots::Device& device) {
                return device.gpu && (!inventory().gpus[*device.gpu].handle.empty() || !device.fault.empty());
              });
  // What a check that is under way finds may be older than this layout.
  checking_ = {};
  is_checking_ = false;
  check_timer_ = {};
  resting_.clear();
  if (!has_gpus_) return;
  if (slots::Layout layout = *services_.node.layout; excuse_busy_gpus(layout.inventory))
    put_faults_in_force(std::move(layout));
  check_within(std::chrono::seconds(services_.node.settings.hardware.gpu_check_interval));
  retire_claims_on_faults();
  on_slots_changed();
}

void GpuWatch::on_slots_changed() {
  if (!has_gpus_ || meter_timer_.pending()) return;
  const auto holds_gpus = [](const slots::Allocation& held) {
    return held.resources.amount_of(slots::kGpus) > 0;
  };
  if (std::ranges::any_of(table_.manager().allocations(), holds_gpus))
    meter_timer_ = loop::Timer(services_.loop, {}, [this] { ask_meter(); });
}

void GpuWatch::on_job_ended(const classad::Ad& history_entry) {
  if (!has_gpus_ || !history_entry.contains("AssignedGPUs")) return;
  if (history_entry.integer("ExitCode") != 0) check_soon();
  if (const std::string advice = slots::idle_gpu_advice(history_entry); !advice.empty()) {
    const std::string name = history_entry.string("Name").value_or("");
    log::warning("{}: job {}: {}", name.substr(0, name.find('@')),
                 history_entry.string("JobId").value_or("local"), advice);
  }
}

void GpuWatch::ask_meter() {
  std::set<std::string> handles;
  for (const slots::Allocation& held : table_.manager().allocations()) {
    for (std::string& handle : slots::gpu_handles(inventory(), held.devices)) {
      if (!resting_.contains(handle)) handles.insert(std::move(handle));
    }
  }
  if (handles.empty() || (meter_ && meter_->is_spent)) meter_.reset();
  if (handles.empty()) return;
  meter_timer_.restart(kGpuMeterPeriod);
  if (meter_ && meter_->awaited_since) {
    const std::chrono::seconds patience(services_.node.settings.hardware.gpu_driver_timeout);
    if (loop::Clock::now() - *meter_->awaited_since > patience) on_meter_lost();
    return;
  }
  if (!meter_) {
    if (probes::is_driver_stuck_on(handles)) return;
    Result<std::pair<pid_t, Channel>> started = probes::start_driver_process();
    if (!started) return on_meter_lost();
    meter_ = std::make_unique<Meter>();
    meter_->child.emplace(started->first);
    meter_->channel.emplace(
        services_.loop, std::move(started->second),
        [this](const ChannelMessage& answer) { book(probes::uses_in(answer.fields)); },
        [this](const Error&) { on_meter_lost(); });
  }
  meter_->child->set_subjects(handles);
  meter_->awaited_since = loop::Clock::now();
  meter_->asked_before = std::exchange(meter_->asked_at, guard::seconds_since_1970());
  meter_->channel->send(probes::meter_request({handles.begin(), handles.end()}));
}

void GpuWatch::book(const std::vector<probes::GpuUse>& uses) {
  meter_->awaited_since.reset();
  for (probes::GpuUse use : uses) {
    if (use.has_failed) {
      meter_->is_spent = true;
      resting_.insert(use.handle);
      if (failing_.insert(use.handle).second) check_soon();
    } else {
      failing_.erase(use.handle);
    }
    std::vector<slots::JobUse*> holders;
    for (const slots::Allocation& held : table_.manager().allocations()) {
      if (std::ranges::count(slots::gpu_handles(inventory(), held.devices), use.handle) == 0) continue;
      Slot& slot = table_.slots().at(held.name);
      slots::JobUse* account = table_.use().account_of(slot, meter_->asked_before);
      if (account == nullptr) continue;
      holders.push_back(account);
      table_.touch(slot, Change::unadvertised);
    }
    // So that the jobs' energy adds up to the node's.
    if (use.joules && !holders.empty()) *use.joules /= static_cast<double>(holders.size());
    for (slots::JobUse* account : holders) account->add(use);
  }
}

// The check finds the GPU that is to blame, and the next meter leaves that one out.
void GpuWatch::on_meter_lost() {
  log::warning("the process that measures the GPUs has crashed, hung or not started");
  meter_.reset();
  meter_timer_.restart(kLeastBetweenGpuChecks);
  check_soon();
}

void GpuWatch::check_within(loop::Duration delay) {
  if (!inventory().find(slots::kGpus)->faults().empty())
    delay = std::min<loop::Duration>(delay, kMostBetweenChecksOfFaults);
  if (check_timer_.pending() && next_check_ <= loop::Clock::now() + delay) return;
  next_check_ = loop::Clock::now() + delay;
  check_timer_ = loop::Timer(services_.loop, delay, [this] { check(); });
}

void GpuWatch::check_soon() {
  if (!has_gpus_) return;
  const auto left =
      last_check_ ? *last_check_ + kLeastBetweenGpuChecks - loop::Clock::now() : loop::Clock::duration();
  check_within(std::max(std::chrono::ceil<loop::Duration>(left), loop::Duration()));
}

void GpuWatch::check() {
  if (std::exchange(is_checking_, true)) return check_within(kLeastBetweenGpuChecks);
  last_check_ = loop::Clock::now();
  const std::chrono::seconds patience(services_.node.settings.hardware.gpu_driver_timeout);
  checking_ = loop::in_background(
      services_.loop, [patience] { return probes::survey_gpus({}, patience); },
      [this](const Result<probes::GpuSurvey>& survey) {
        is_checking_ = false;
        survey ? take_up(*survey) : log::warning("cannot check the GPUs: {}", survey.error().message);
        resting_.clear();
        on_slots_changed();
        check_within(std::chrono::seconds(services_.node.settings.hardware.gpu_check_interval));
      });
}

void GpuWatch::take_up(const probes::GpuSurvey& survey) {
  slots::Layout layout = *services_.node.layout;
  slots::update_gpu_faults(layout.inventory, survey.gpus, survey.problem);
  excuse_busy_gpus(layout.inventory);
  put_faults_in_force(std::move(layout));
  const auto is_new = [this](const probes::Gpu& gpu) {
    return gpu.is_ours && gpu.fault.empty() &&
           std::ranges::count(inventory().gpus, gpu.handle, &probes::Gpu::handle) == 0;
  };
  if (std::ranges::any_of(survey.gpus, is_new)) events_.found();
}

bool GpuWatch::excuse_busy_gpus(slots::Inventory& inventory) const {
  bool is_any_excused = false;
  for (const slots::Allocation& held : table_.manager().allocations())
    is_any_excused = slots::excuse_busy_gpus(inventory, held.devices) || is_any_excused;
  return is_any_excused;
}

void GpuWatch::put_faults_in_force(slots::Layout layout) {
  const std::vector<slots::Device>& before = inventory().find(slots::kGpus)->devices;
  const std::vector<slots::Device>& after = layout.inventory.find(slots::kGpus)->devices;
  std::set<std::string> changed;
  for (std::size_t i = 0; i < after.size(); ++i) {
    const slots::Device& device = after[i];
    if (device.fault == before[i].fault || !changed.insert(device.id).second) continue;
    device.fault.empty() ? log::info("offering {} again", device.id)
                         : log::error("not offering {}: {}", device.id, device.fault);
  }
  if (changed.empty()) return;
  if (meter_) meter_->is_spent = true;
  services_.node.layout = std::make_shared<const slots::Layout>(std::move(layout));
  events_.changed();
  retire_claims_on_faults();
}

// The job that runs is left alone: what keeps CUDA from starting, such as an upgrade, need not harm it.
void GpuWatch::retire_claims_on_faults() {
  for (const slots::Allocation& held : table_.manager().allocations()) {
    Slot& slot = table_.slots().at(held.name);
    if (!slot.tenant || slot.tenant->is_local() || slot.state.activity() == policy::Activity::retiring)
      continue;
    for (const probes::Gpu* gpu : slots::gpus_behind(inventory(), held.devices)) {
      if (gpu->fault.empty()) continue;
      slot.state.retire({"its GPU has failed: " + gpu->fault, policy::Cause::node_fault}, true);
      table_.touch(slot, Change::urgent);
    }
  }
}

}  // namespace startd::daemon
