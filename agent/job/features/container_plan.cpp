#include "agent/job/features/container_plan.h"

#include <algorithm>

#include "agent/guard/container_view.h"
#include "agent/guard/docker_image_name.h"
#include "agent/job/names.h"
#include "agent/node/environment.h"
#include "slots/config/values.h"

namespace startd::job {
namespace {

using guard::Runtime;

constexpr std::string_view kDockerScheme = "docker://";
constexpr std::size_t kLongestImageName = 4096;
constexpr std::size_t kMostServices = 256;
constexpr std::size_t kLongestHostname = 63;
// The sandbox of a job that runs in place, and whose initial folder has taken the target folder.
constexpr const char* kSandboxBesideIwd = "/condor_scratch";

Error site_fault(std::string message) { return {std::move(message), ENOTSUP}; }

struct ImageChoice {
  Runtime runtime;
  std::string image;
};

class ContainerPlanner {
 public:
  ContainerPlanner(const ContainerSite& site, const JobFacts& facts, JobPlan& plan)
      : site_(site), knobs_(site.knobs), facts_(facts), job_(facts.job), plan_(plan) {}

  Result<> plan() {
    const std::optional<ImageChoice> choice =
        facts_.trial ? std::optional(ImageChoice{facts_.trial->runtime, ""}) : TRY(choose());
    if (!choice) return {};
    own_variables_ = TRY(job_environment(job_));
    container_.runtime = choice->runtime;
    container_.trial = facts_.trial ? facts_.trial->image : guard::TrialImage::none;
    container_.owner = job_.string("User").value_or("");
    TRY(place_folders());
    TRY(choice->runtime == Runtime::docker ? plan_docker(choice->image) : plan_apptainer(choice->image));
    place_program();
    plan_.environment.erase("_CONDOR_BIN");  // a folder of the node's
    if (!own_variables_.contains("HOME")) plan_.environment["HOME"] = container_.view.sandbox.inside;
    plan_.spec.container = std::move(container_);
    return {};
  }

 private:
  classad::Value value_of(const config::OptionalExpr& knob) const {
    return knob ? classad::evaluate(*knob, &facts_.slot, &job_) : classad::Value();
  }
  bool holds(const config::OptionalExpr& knob) const {
    return knob && value_of(as_condition(knob)).is_true();
  }
  bool wants(std::string_view attribute) const { return job_.boolean(attribute).value_or(false); }
  bool slot_has(std::string_view attribute) const { return facts_.slot.boolean(attribute).value_or(false); }

  // In the order of HTCondor's starter.
  Result<std::optional<ImageChoice>> choose() const {
    std::string image(trim(job_.string("DockerImage").value_or("")));
    if (!image.empty() && !image.starts_with(kDockerScheme)) image.insert(0, kDockerScheme);
    if (image.empty()) image = trim(job_.string("ContainerImage").value_or(""));
    if (wants("WantDocker")) return std::optional(ImageChoice{Runtime::docker, image});

    if (image.empty() && !wants("WantContainer")) {
      const bool by_default = holds(knobs_.uses_default_image);
      if (!by_default && !holds(knobs_.singularity_job)) return std::optional<ImageChoice>();
      if (by_default) image = value_of(knobs_.default_image).string().value_or("");
      if (image.empty() && value_of(knobs_.image).string().value_or("").empty())
        return Error{"this node puts the job in a container, and nothing names an image for it", kNoImage};
    }
    if (image.starts_with(kDockerScheme) && slot_has("HasDocker"))
      return std::optional(ImageChoice{Runtime::docker, image});
    const std::string of_site = value_of(knobs_.image).string().value_or("");
    return std::optional(ImageChoice{Runtime::apptainer, of_site.empty() ? image : of_site});
  }

  static Result<std::string> mount_point(std::string_view what, std::string path) {
    while (path.ends_with('/')) path.pop_back();
    const auto is_in = [&](std::string_view folder) { return is_at_or_below(path, folder); };
    if (guard::can_be_mounted(path) && !is_in("/proc") && !is_in("/sys") && !is_in("/dev")) return path;
    return fail(
        R"(its {} '{}' cannot be a folder in a container: give a plain absolute path without , : " or \)",
        what, config::shortened(path.empty() ? "/" : path));
  }

  Result<> place_folders() {
    const std::string& sandbox = facts_.site.sandbox;
    if (!guard::can_be_mounted(sandbox))
      return site_fault("the path of EXECUTE cannot be mounted in a container");
    std::string target = container_.runtime == Runtime::apptainer ? knobs_.target_folder : "";
    if (target.empty()) target = job_.string("ContainerTargetDir").value_or("");
    if (!target.empty()) target = TRY(mount_point("target folder", target));
    guard::ContainerView& view = container_.view;
    view.sandbox = {sandbox, target.empty() ? sandbox : target};
    if (!facts_.site.transfers_files) {
      const std::string iwd = TRY(
          mount_point("initial folder", "/" + join(path_components(job_.string("Iwd").value_or("")), "/")));
      container_.iwd = {iwd, target.empty() ? iwd : target};
      if (!target.empty()) view.sandbox.inside = kSandboxBesideIwd;
    }
    for (const std::string& text : plan_.scratch_mounts) {
      const std::string mount = guard::parse_bind(text).inside;
      if (mount != view.sandbox.inside && mount != container_.iwd.inside)
        view.scratch_mounts.push_back(mount);
    }
    if (view.sandbox.inside != sandbox) plan_.sandbox_inside = view.sandbox.inside;
    container_.working_folder = inside(plan_.spec.working_folder);
    plan_.environment["_CONDOR_JOB_IWD"] = container_.working_folder;
    return {};
  }

  std::string inside(const std::string& path) const {
    for (const guard::Bind& bind : {container_.view.sandbox, container_.iwd}) {
      if (!bind.outside.empty() && is_at_or_below(path, bind.outside))
        return bind.inside + path.substr(bind.outside.size());
    }
    return path;
  }

  // One that is not transferred is the image's, under the name that the job gave.
  void place_program() {
    guard::JobSpec& spec = plan_.spec;
    const bool is_transferred = job_.boolean("TransferExecutable").value_or(true);
    spec.executable = inside(is_transferred ? spec.executable : job_.string("Cmd").value_or(""));
    spec.arguments.front() = spec.executable;
  }

  Result<std::string> apptainer_image(const std::string& name) const {
    if (name.empty()) return fail("it names no container image");
    if (name.size() > kLongestImageName || printable(name) != name)
      return fail("'{}' is no name of a container image", config::shortened(name));
    const std::string scheme = url_scheme(name);
    if (scheme.empty())
      return join_path(facts_.site.transfers_files ? facts_.site.sandbox : container_.iwd.outside, name);
    // Others, such as instance:// and docker-daemon://, reach into this machine.
    for (const char* known : {"docker", "oras", "library", "shub", "http", "https"}) {
      if (scheme == known) return scheme + name.substr(scheme.size());
    }
    return fail(
        "its container image has the scheme {}://, and not docker://, oras://, library:// or https://",
        scheme);
  }

  Result<std::vector<std::string>> extra_arguments() const {
    std::string text = knobs_.singularity_arguments;
    if (const Result<classad::Expr> expression = classad::parse_expr(text);
        expression && !text.starts_with('-')) {
      const std::optional<std::string> value = value_of(*expression).string();
      if (!value && !facts_.trial)
        return site_fault("this node's SINGULARITY_EXTRA_ARGUMENTS is no string for this job");
      text = value.value_or("");
    }
    Result<std::vector<std::string>> words = split_arguments(text);
    return words ? std::move(words) : site_fault("SINGULARITY_EXTRA_ARGUMENTS: " + words.error().message);
  }

  Result<> plan_apptainer(const std::string& image) {
    if (!facts_.trial) container_.image = TRY(apptainer_image(image));
    guard::ApptainerSpec& apptainer = container_.apptainer;
    apptainer.command = split(knobs_.verbosity, kWhitespace);
    apptainer.command.insert(apptainer.command.begin(), site_.singularity);
    std::vector<std::string>& options = apptainer.options = {"--contain", "--ipc", "--cleanenv"};
    if (facts_.trial ? facts_.trial->has_pid_namespace : slot_has("HasPidNamespaces"))
      options.insert(options.end(), {"--pid", "--no-init"});
    if (job_.string("DockerNetworkType") == "none")
      options.insert(options.end(), {"--net", "--network=none"});
    apptainer.binds = split(value_of(knobs_.binds).string().value_or(""));
    apptainer.skips_missing_targets = knobs_.skips_missing_targets;
    if (!facts_.slot.string("AssignedGPUs").value_or("").empty() && !facts_.trial) {
      const bool has_rocm = facts_.slot.integer("GPUs_Rocm").value_or(0) > 0;
      if (!has_rocm) options.emplace_back("--nv");
      if (has_rocm || knobs_.adds_rocm) options.emplace_back("--rocm");
      apptainer.binds.emplace_back("/etc/OpenCL/vendors");
    }
    for (const std::string& bind : apptainer.binds) container_.view.others.push_back(guard::parse_bind(bind));
    std::ranges::move(TRY(extra_arguments()), std::back_inserter(options));
    part_variables();
    return {};
  }

  // The runtime runs outside the container, so it sees next to nothing of what the job has set.
  void part_variables() {
    Environment outside = site_.runtime_environment;
    for (const auto& [name, value] : plan_.environment) {
      const bool is_ours =
          !own_variables_.contains(name) && (name.starts_with("_CONDOR_") || name == "BATCH_SYSTEM");
      if (is_ours) outside[name] = value;
    }
    outside["_CONDOR_SCRATCH_DIR"] = facts_.site.sandbox;
    outside["_CONDOR_JOB_AD"] = join_path(facts_.site.sandbox, kJobAdFile);
    outside["_CONDOR_MACHINE_AD"] = join_path(facts_.site.sandbox, kMachineAdFile);
    for (const auto& [name, value] : own_variables_) {
      if (std::ranges::count(knobs_.allowed_variables, name) > 0) outside[name] = value;
      for (const std::string_view prefix : {"APPTAINER", "SINGULARITY"}) {
        if (!name.starts_with(prefix)) continue;
        const std::string rest = name.substr(prefix.size());
        if (rest == "_DOCKER_USERNAME" || rest == "_DOCKER_PASSWORD" || rest == "ENV_PREPEND_PATH" ||
            rest == "ENV_APPEND_PATH") {
          outside[name] = value;
        } else if (rest.starts_with("ENV_") && rest.size() > 4) {
          plan_.environment[rest.substr(4)] = value;
        }
      }
    }
    container_.apptainer.environment = to_assignments(outside);
    // The runtime puts the GPUs' libraries there.
    if (const auto path = plan_.environment.find("LD_LIBRARY_PATH"); path != plan_.environment.end())
      path->second += ":/.singularity.d/libs";
  }

  Result<> plan_services() {
    const std::vector<std::string> services = split(job_.string("ContainerServiceNames").value_or(""));
    if (services.size() > kMostServices) return fail("it has more than {} services", kMostServices);
    for (const std::string& service : services) {
      const std::int64_t port = job_.integer(service + "_ContainerPort").value_or(0);
      const auto is_allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
      if (is_digit(service[0]) || !std::ranges::all_of(service, is_allowed) || port < 1 || port > UINT16_MAX)
        return fail("its service '{}' needs a plain name, and a port from 1 to 65535",
                    config::shortened(service));
      container_.docker.ports.push_back({service, static_cast<int>(port)});
    }
    return {};
  }

  Result<> plan_docker(const std::string& image) {
    container_.image = image.substr(image.starts_with(kDockerScheme) ? kDockerScheme.size() : 0);
    if (!facts_.trial && !guard::is_docker_image_name(container_.image))
      return fail("'{}' is no name of a Docker image", config::shortened(container_.image));
    guard::DockerSpec& docker = container_.docker;
    for (const auto& [name, volume] : site_.volumes) {
      if (volume.condition && !holds(volume.condition)) continue;
      docker.volumes.push_back(name);
      if (volume.mount.starts_with('/')) container_.view.others.push_back(guard::parse_bind(volume.mount));
    }
    const std::string network = job_.string("DockerNetworkType").value_or("");
    docker.network = network == "nat" ? "" : network;
    if (!docker.network.empty() && network != "host" && network != "none" &&
        std::ranges::count(knobs_.networks, network) == 0)
      return fail("this node has no Docker network '{}'", config::shortened(network));
    TRY(plan_services());
    const std::string pulls = to_lower(job_.string("DockerPullPolicy").value_or("missing"));
    if (pulls != "always" && pulls != "missing")
      return fail("its docker_pull_policy '{}' is neither always nor missing", config::shortened(pulls));
    docker.always_pulls = pulls == "always";
    // The same job gets the newest image under Apptainer.
    docker.follows_tag = !job_.contains("DockerPullPolicy") && !job_.contains("DockerImage");
    docker.overrides_entrypoint = wants("DockerOverrideEntrypoint");
    docker.keeps_capabilities =
        knobs_.drops_capabilities && value_of(as_condition(knobs_.drops_capabilities)).boolean() == false;
    docker.shared_memory_bytes = value_of(knobs_.shared_memory_bytes).integer().value_or(0);
    if (!slots::ids_of(facts_.allocation.devices, slots::kGpus).empty())
      docker.gpus = split(plan_.environment["NVIDIA_VISIBLE_DEVICES"]);
    docker.gpu_nodes = plan_.gpu_nodes;
    // Its /dev has no other GPUs, whatever its cgroup does.
    node::add_assignments(plan_.environment, plan_.spec.guard.variables_if_hidden);
    docker.hostname = fmt::format("{}-{}-{}-{}", job_.string("Owner").value_or("job"),
                                  job_.integer("ClusterId").value_or(0), job_.integer("ProcId").value_or(0),
                                  facts_.slot.string("Machine").value_or(""))
                          .substr(0, kLongestHostname);
    std::ranges::replace_if(
        docker.hostname, [](char c) { return !is_letter(c) && !is_digit(c); }, '-');
    return {};
  }

  const ContainerSite& site_;
  const node::ContainerSettings& knobs_;
  const JobFacts& facts_;
  const classad::Ad& job_;
  JobPlan& plan_;
  Environment own_variables_;
  guard::ContainerSpec container_;
};

}  // namespace

classad::Expr as_condition(const config::OptionalExpr& knob) {
  if (!knob) return classad::Expr(false);
  const std::string text = to_lower(knob->to_string());
  return text == "yes" || text == "no" ? classad::Expr(text == "yes") : *knob;
}

Result<> plan_container(const ContainerSite& site, const JobFacts& facts, JobPlan& plan) {
  if (facts.skips_container || (facts.trial && facts.trial->image == guard::TrialImage::none)) return {};
  return ContainerPlanner(site, facts, plan).plan();
}

}  // namespace startd::job
