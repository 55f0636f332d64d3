// The knobs of container jobs. The daemon plans by them, and the keeper takes from them what root may do.
#pragma once

#include <map>
#include <span>
#include <string>

#include "agent/guard/container_spec.h"
#include "slots/settings/knob.h"

namespace startd::node {

// In the expressions, MY is the slot and TARGET the job.
struct ContainerSettings {
  config::OptionalExpr uses_default_image;
  config::OptionalExpr default_image;

  std::string singularity;
  config::OptionalExpr singularity_job;
  config::OptionalExpr image;
  config::OptionalExpr binds;
  std::string target_folder;
  std::string singularity_arguments;
  std::string verbosity;
  std::string pid_namespaces;
  config::StringList allowed_variables;
  bool skips_missing_targets = false;
  bool adds_rocm = false;
  std::int64_t image_cache_mib = 0;

  std::string docker;
  config::StringList docker_arguments;
  config::StringList volumes;
  config::StringList mounted_volumes;
  config::StringList networks;
  config::OptionalExpr drops_capabilities;
  config::OptionalExpr shared_memory_bytes;
  bool drops_logs = true;
  std::int64_t most_docker_images = 0;
};

std::span<const config::Knob> container_knobs();

// Empty if the site has turned the runtime off, or has not named one and none is in its usual places.
std::string singularity_program(const config::Settings& settings);
std::string docker_program(const config::Settings& settings);
// Those of DOCKER_MOUNT_VOLUMES that have a folder, as FROM:TO[:OPTIONS].
std::map<std::string, std::string> docker_volumes(const config::Settings& settings);

guard::ContainerPolicy container_policy(const config::Settings& settings);

}  // namespace startd::node
