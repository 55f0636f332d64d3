// Takes the input as a job's ad, and follows it to a runtime's command line. Also reads it as a runtime's
// output.
#include <algorithm>

#include "agent/guard/container_view.h"
#include "agent/guard/job_messages.h"
#include "agent/job/features/container_plan.h"
#include "agent/root/container/docker_command.h"
#include "agent/root/container/exposure.h"
#include "agent/root/container/runtime.h"
#include "probes/base/paths.h"
#include "slots/classad/ad_text.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {
namespace {

void check_docker_words(const guard::JobSpec& spec) {
  const guard::ContainerSpec& container = *spec.container;
  const auto words =
      root::docker_run_options(spec, {"ann", 1000, 1000}, {}, {"name", {container.view.sandbox}});
  if (!words) return;
  require(!container.image.starts_with('-'), "an image is no option");
  for (const std::string& word : *words) {
    const std::string option = word.substr(0, word.find('='));
    const std::vector<std::string> harmless = split(
        "run --rm --no-healthcheck --workdir --name --label --oom-score-adj --user --cap-drop --security-opt "
        "--log-driver --mount --env --network --hostname --publish --entrypoint");
    require(std::ranges::count(harmless, option) == 1, "a job adds no option");
    require(option != "--mount" || std::ranges::count(word, ',') == 2, "a job adds no field to a mount");
  }
}

void check_apptainer_words(const guard::ContainerSpec& container) {
  require(container.image.starts_with('/') || is_letter(container.image.at(0)), "an image is no option");
  require(container.apptainer.binds.empty(), "a job adds no mount");
  for (const std::string& variable : container.apptainer.environment) {
    const std::string name = variable.substr(0, variable.find('='));
    require(name.starts_with("_CONDOR_") || name == "BATCH_SYSTEM" ||
                name.find("_DOCKER_") != std::string::npos || name.ends_with("PEND_PATH"),
            "the runtime sees no other variable of the job's");
  }
}

}  // namespace

void fuzz_containers(std::string_view input) {
  (void)root::parse_docker_image(input);
  (void)guard::parse_bind(input);
  (void)root::mounts_cover(input, input, 1, "/pilot/execute");
  require(root::last_words(input).find('\n') == std::string::npos, "a runtime's words are one line");
  const guard::ContainerView view{{"/nonexistent/box", "/srv"}, {"/tmp"}, {}};
  if (const Result<std::string> path = guard::resolve_in_view(view, input))
    require(is_at_or_below(*path, view.sandbox.outside), "a path stays in the container's view");

  const Result<classad::Ad> job = classad::parse_ad(input);
  if (!job) return;
  const job::JobSite site{"/box", job::transfers_files(*job, "domain")};
  const classad::Ad slot;
  const slots::Allocation allocation;
  const job::JobFacts facts{*job, slot, allocation, site};
  Result<job::JobPlan> plan = job::basic_plan(facts);
  if (!plan || !job::plan_container({}, facts, *plan)) return;
  const guard::JobSpec spec = must(guard::decode_spec(guard::encode(plan->final_spec(site))));
  const bool wants_one = job->boolean("WantContainer") == true || job->boolean("WantDocker") == true;
  require(spec.container || !wants_one, "a job that wants a container gets one");
  if (!spec.container) return;
  require(guard::can_be_mounted(spec.container->view.sandbox.inside), "the target folder is one path");
  spec.container->runtime == guard::Runtime::docker ? check_docker_words(spec)
                                                    : check_apptainer_words(*spec.container);
}

}  // namespace startd::fuzz
