#include "agent/daemon/claims/runtime_trials.h"

#include <algorithm>

#include "agent/job/features/container_plan.h"
#include "probes/base/log.h"
#include "slots/config/values.h"

namespace startd::daemon {
namespace {

using guard::Runtime;
using guard::TrialImage;

constexpr std::chrono::seconds kFirstRuntimePause{2};
constexpr std::chrono::seconds kLongestRuntimePause{300};

std::string_view knob_of(Runtime runtime) { return runtime == Runtime::docker ? "DOCKER" : "SINGULARITY"; }

const node::ContainerSettings& container_knobs_of(const Services& services) {
  return services.node.settings.added.get<node::ContainerSettings>();
}

}  // namespace

void RuntimeTrials::prove() {
  for (State* state : {&apptainer_, &docker_}) {
    state->pause = {};
    state->problem.clear();
    begin(*state);
  }
}

void RuntimeTrials::suspect(Runtime runtime) {
  State& state = runtime == Runtime::docker ? docker_ : apptainer_;
  if (state.attributes.empty()) return;
  log::warning("{} has failed a job, and is withdrawn until it passes a trial", knob_of(runtime));
  state.attributes = {};
  state.trial.reset();
  publish();
  try_later(state);
}

void RuntimeTrials::begin(State& state) {
  state.timer = {};
  state.trial.reset();
  state.found = {};
  const config::Settings& settings = services_.node.settings;
  const bool is_docker = state.runtime == Runtime::docker;
  const std::string program =
      is_docker ? node::docker_program(settings) : node::singularity_program(settings);
  if (program.empty() || services_.node.layout->slots.empty()) {
    if (!is_docker &&
        job::as_condition(container_knobs_of(services_).singularity_job) != classad::Expr(false))
      log::warning(
          "SINGULARITY names no program, so the jobs that SINGULARITY_JOB applies to will not start here");
    return conclude(state, {});
  }
  run(state, {state.runtime, TrialImage::folder,
              config::to_boolean(container_knobs_of(services_).pid_namespaces) != false});
}

void RuntimeTrials::run(State& state, const job::TrialWish& wish) {
  const Trial::Place place{1, services_.node.layout->slots.front().partitionable ? 1 : 0};
  // A trial is not destroyed from inside its own call.
  const auto done = [this, &state, wish](const Result<>& outcome) {
    state.timer =
        loop::Timer(services_.loop, {}, [this, &state, wish, outcome] { on_result(state, wish, outcome); });
  };
  state.trial = std::make_unique<Trial>(services_, table_, place, done, wish);
}

void RuntimeTrials::on_result(State& state, const job::TrialWish& wish, const Result<>& outcome) {
  const node::ContainerSettings& knobs = container_knobs_of(services_);
  classad::Ad& found = state.found;
  if (!outcome) {
    const bool may_do_without = state.runtime == Runtime::apptainer && wish.image == TrialImage::folder &&
                                wish.has_pid_namespace && !config::to_boolean(knobs.pid_namespaces);
    return may_do_without ? run(state, {wish.runtime, wish.image, false}) : conclude(state, outcome);
  }
  found.set("HasContainer", true);
  if (state.runtime == Runtime::apptainer && wish.image == TrialImage::folder) {
    found.set("HasSingularity", true);
    found.set("HasSandboxImage", true);
    found.set("HasPidNamespaces", wish.has_pid_namespace);
    found.set("SingularityVersion", state.trial->runtime_version());
    return run(state, {wish.runtime, TrialImage::file, wish.has_pid_namespace});
  }
  // Apptainer has built the trial's file, as it builds one from what it pulls.
  found.set("HasDockerURL", true);
  found.set(state.runtime == Runtime::docker ? "HasDocker" : "HasSIF", true);
  if (state.runtime == Runtime::docker) {
    found.set("DockerVersion", state.trial->runtime_version());
    if (!knobs.networks.empty()) found.set("DockerNetworks", join(knobs.networks, ","));
    for (const std::string& volume : knobs.volumes) found.set("HasDockerVolume" + volume, true);
  }
  conclude(state, {});
}

void RuntimeTrials::conclude(State& state, const Result<>& outcome) {
  const bool had_any = !state.attributes.empty();
  state.trial.reset();
  state.attributes = state.found;
  if (had_any || !state.attributes.empty()) publish();
  if (outcome) {
    if (!had_any && !state.attributes.empty()) log::info("{} has passed its trial", knob_of(state.runtime));
    state.problem.clear();
    state.pause = {};
    return;
  }
  const std::string_view lost = state.attributes.empty() ? "containers" : "image files or URLs";
  if (std::exchange(state.problem, std::string(lost)) != lost)
    log::warning("{} has failed its trial, and gets no jobs with {}: {}", knob_of(state.runtime), lost,
                 outcome.error().message);
  try_later(state);
}

void RuntimeTrials::try_later(State& state) {
  state.pause = std::clamp(2 * state.pause, kFirstRuntimePause, kLongestRuntimePause);
  state.timer = loop::Timer(services_.loop, state.pause, [this, &state] { begin(state); });
}

void RuntimeTrials::publish() {
  classad::Ad& published = table_.status().runtimes = apptainer_.attributes;
  published.update(docker_.attributes);
  table_.touch_all(Change::urgent);
}

}  // namespace startd::daemon
