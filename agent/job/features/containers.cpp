// Jobs in Apptainer, Singularity, Docker or Podman.
//
// Only a trial shows whether a runtime works, and it may break later. So the clauses here are always in
// force, and read the Has... attributes that daemon/claims/runtime_trials.h publishes.
#include "agent/job/features/container_plan.h"
#include "agent/job/features/feature.h"
#include "agent/job/running/hooks.h"
#include "agent/node/environment.h"
#include "slots/settings/knob_reader.h"

namespace startd::job::features {
namespace {

constexpr std::string_view kAsksForNoContainer =
    R"ad(TARGET.WantDocker =!= true && TARGET.WantContainer =!= true && )ad"
    R"ad((eval("TARGET.DockerImage") ?: "") =?= "" && (eval("TARGET.ContainerImage") ?: "") =?= "")ad";

// Chirp listens on the node's loopback.
constexpr std::string_view kFitsApptainer =
    R"ad((TARGET.WantIOProxy =!= true || TARGET.DockerNetworkType =!= "none"))ad";
constexpr std::string_view kFitsDocker =
    R"ad((TARGET.WantIOProxy =!= true || TARGET.DockerNetworkType =?= "host"))ad";

// Apptainer may run folders and no files, and it makes a file of what it pulls.
std::string apptainer_runs(std::string_view image) {
  return fmt::format(
      R"ad({} && ifThenElse(regexp("://|[.]sif$", {}) =?= true, MY.HasSIF, MY.HasSingularity))ad",
      kFitsApptainer, image);
}

std::string text_of_knob(const config::Config& config, const std::string& name) {
  return config.value(config::starter_name(config, name)).value_or("");
}

// What the administrator has given the agent for its runtime, and what the site gives all jobs.
Environment runtime_environment(const config::Config& config) {
  Environment variables = node::inheritable_environment();
  std::erase_if(variables, [](const auto& variable) {
    const std::string& name = variable.first;
    return name != "PATH" && !name.starts_with("APPTAINER") && !name.starts_with("SINGULARITY") &&
           !name.starts_with("SSL_CERT_") && !ends_with_nocase(name, "_proxy");
  });
  variables.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin");
  for (auto& [name, value] : split_environment(text_of_knob(config, "STARTER_JOB_ENVIRONMENT")).value_or({}))
    variables[name] = std::move(value);
  return variables;
}

Support probe_containers(const FeatureHost& host) {
  const config::Settings& settings = host.node.settings;
  ContainerSite site{settings.added.get<node::ContainerSettings>(), node::singularity_program(settings),
                     runtime_environment(*settings.config)};
  for (auto& [name, mount] : node::docker_volumes(settings)) {
    const std::string condition =
        text_of_knob(*settings.config, fmt::format("DOCKER_VOLUME_DIR_{}_MOUNT_IF", name));
    ContainerSite::Volume& volume = site.volumes[name] = {std::move(mount)};
    if (!condition.empty()) volume.condition = classad::parse_expr(condition).value_or(classad::Expr(false));
  }
  return {[site](const JobFacts& facts, JobPlan& plan) { return plan_container(site, facts, plan); }};
}

// A knob that is neither true nor false of a job stops HTCondor's starter, and here turns the job away.
Support probe_site_containers(const FeatureHost& host) {
  const auto& knobs = host.node.settings.added.get<node::ContainerSettings>();
  const classad::Expr by_default = as_condition(knobs.uses_default_image);
  const classad::Expr by_singularity = as_condition(knobs.singularity_job);
  if (by_default == classad::Expr(false) && by_singularity == classad::Expr(false)) return {};
  const auto text_of = [](const config::OptionalExpr& knob) {
    return knob ? knob->to_string() : "undefined";
  };
  const auto in_apptainer = [](const std::string& image) {
    return fmt::format("isString({}) && {}", image, apptainer_runs(image));
  };
  // A hook may yet name the image.
  const auto or_by_hook = [prepared = prepared_jobs(host.node.settings)](
                              const std::string& clause, const std::string& image, std::string_view runtime) {
    if (prepared == "false") return clause;
    return fmt::format("ifThenElse(isString({}), {}, {} && {})", image, clause, prepared, runtime);
  };
  const std::string image = text_of(knobs.default_image);
  const std::string in_default = or_by_hook(
      fmt::format(R"(ifThenElse(MY.HasDocker =?= true && substr({}, 0, 9) == "docker://", {}, {}))", image,
                  kFitsDocker, in_apptainer(image)),
      image, "(MY.HasSingularity || MY.HasDocker)");
  const std::string of_site = text_of(knobs.image);
  return {.is_missing = true,
          .not_needed = fmt::format(
              "true =?= ifThenElse({}, ifThenElse({}, {}, ifThenElse({}, {}, true)), true)",
              kAsksForNoContainer, by_default.to_string(), knobs.default_image ? in_default : "false",
              by_singularity.to_string(), or_by_hook(in_apptainer(of_site), of_site, "MY.HasSingularity"))};
}

}  // namespace

Feature container_runtimes() {
  static const std::string has_runtime = fmt::format(
      "ifThenElse({}, true, TARGET.DockerSendCredentials =!= true && true =?= ifThenElse(TARGET.WantDocker "
      "=?= true || "
      "TARGET.WantDockerImage =?= true && MY.HasDocker =?= true, MY.HasDocker && {}, "
      "(TARGET.WantDockerImage =!= true || MY.HasSIF) && {}))",
      kAsksForNoContainer, kFitsDocker, apptainer_runs(R"(eval("TARGET.ContainerImage"))"));
  return {.name = "containers of this kind", .not_needed = has_runtime};
}

Feature site_containers() {
  return {"the container that its configuration puts this job in", probe_site_containers};
}

Feature containers() { return {"containers", probe_containers, node::container_knobs()}; }

}  // namespace startd::job::features
