#include "agent/root/container/docker_command.h"

#include <algorithm>

#include "agent/guard/container_view.h"
#include "agent/root/supervisor/pool_process.h"
#include "probes/base/text.h"

namespace startd::root {
namespace {

constexpr std::int64_t kLeastDockerMemory = 16 * kMiB;

bool is_plain_word(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return is_letter(c) || is_digit(c) || marks.find(c) != std::string_view::npos;
  });
}

}  // namespace

Result<std::vector<std::string>> docker_run_options(const guard::JobSpec& spec, const Account& account,
                                                    const guard::EnginePolicy& policy,
                                                    const DockerPlace& place) {
  const guard::DockerSpec& wishes = spec.container->docker;
  // A health check would run the image's code outside the job's cgroup.
  std::vector<std::string> words{"run",
                                 "--rm",
                                 "--no-healthcheck",
                                 "--workdir=/",
                                 "--name=" + place.name,
                                 "--label=startd-agent=job",
                                 fmt::format("--oom-score-adj={}", kJobOomScore),
                                 fmt::format("--user={}:{}", account.uid, account.gid)};
  const auto add = [&](std::string_view option, const auto& value) {
    words.push_back(fmt::format("--{}={}", option, value));
  };
  for (const gid_t group : account.groups) add("group-add", group);
  if (!wishes.keeps_capabilities || !policy.may_keep_capabilities) {
    add("cap-drop", "all");
    add("security-opt", "no-new-privileges");
  }
  if (policy.drops_logs) add("log-driver", "none");
  // Our cgroup enforces it. This is for programs that read their limit in /sys/fs/cgroup.
  if (spec.guard.memory_limit_bytes >= kLeastDockerMemory) add("memory", spec.guard.memory_limit_bytes);
  if (wishes.shared_memory_bytes > 0) add("shm-size", wishes.shared_memory_bytes);

  for (const auto& [outside, inside] : place.mounts) {
    if (!guard::can_be_mounted(outside) || !guard::can_be_mounted(inside))
      return fail("{} cannot be mounted on {}", printable(outside), printable(inside));
    add("mount", fmt::format("type=bind,source={},target={}{}", outside, inside,
                             inside == place.read_only ? ",readonly" : ""));
  }
  for (const std::string& name : wishes.volumes) {
    if (!policy.volumes.contains(name))
      return fail("the node's DOCKER_MOUNT_VOLUMES lacks {}", printable(name));
    add("volume", policy.volumes.at(name));
  }
  for (const std::string& device : place.devices) add("device", device);
  // NVIDIA's runtime reads it, and images set it to "all".
  const std::string gpus = wishes.gpus.empty() ? "none" : join(wishes.gpus, ",");
  if (!is_plain_word(gpus, "-,/")) return fail("{} is no list of GPUs", printable(gpus));
  add("env", "NVIDIA_VISIBLE_DEVICES=" + gpus);

  const std::string& network = wishes.network;
  if (!network.empty() && network != "host" && network != "none" &&
      std::ranges::count(policy.networks, network) == 0)
    return fail("the node's DOCKER_NETWORKS lacks {}", printable(network));
  if (!network.empty()) add("network", network);
  if (network != "host" && is_plain_word(wishes.hostname, "-")) add("hostname", wishes.hostname);
  for (const auto& [service, port] : wishes.ports) {
    if (port < 1 || port > UINT16_MAX || !is_plain_word(service, "_"))
      return fail("the service {} cannot have the port {}", printable(service), port);
    if (network != "host" && network != "none") add("publish", port);
  }
  words.insert(words.end(), policy.extra_arguments.begin(), policy.extra_arguments.end());
  add("entrypoint", place.first_process);
  return words;
}

Result<DockerImage> parse_docker_image(std::string_view output) {
  DockerImage image;
  for (std::size_t end = 0; (end = output.find('\0')) != std::string_view::npos;
       output.remove_prefix(end + 1)) {
    if (end == 0) continue;
    std::string value(output.substr(1, end - 1));
    if (output[0] == 'I' && image.id.empty()) image.id = value;
    if (output[0] == 'E') image.entrypoint.push_back(value);
    if (output[0] == 'V') image.volumes.push_back(value);
    if (output[0] == 'C') image.command.push_back(std::move(value));
  }
  if (!is_plain_word(image.id, ":")) return fail("the engine gives the image no id");
  return image;
}

Result<std::vector<std::string>> docker_arguments(const guard::JobSpec& spec, const DockerImage& image) {
  const bool has_executable = !spec.executable.empty();
  std::vector<std::string> words;
  if (!has_executable || !spec.container->docker.overrides_entrypoint) words = image.entrypoint;
  if (words == std::vector<std::string>{""}) words.clear();
  if (has_executable || spec.arguments.size() > 1) {
    words.insert(words.end(), spec.arguments.begin() + (has_executable ? 0 : 1), spec.arguments.end());
  } else {
    words.insert(words.end(), image.command.begin(), image.command.end());
  }
  if (words.empty()) return fail("neither the job nor the image names a program");
  return words;
}

}  // namespace startd::root
