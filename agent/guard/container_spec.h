// The container that a job runs in, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace startd::guard {

// In the sandbox. The job enters its container through it.
inline constexpr const char* kDoorFolder = ".container";

struct Bind {
  std::string outside;
  std::string inside;

  bool operator==(const Bind&) const = default;
};

// The parts of this machine that a container has.
struct ContainerView {
  Bind sandbox;
  std::vector<std::string> scratch_mounts;  // /tmp is SANDBOX/tmp
  std::vector<Bind> others;

  bool operator==(const ContainerView&) const = default;
};

struct ServicePort {
  std::string service;
  int port = 0;
};

// The numbers travel between releases.
enum class Runtime { apptainer, docker };
// An image that holds nothing, made on the spot to try a runtime.
enum class TrialImage { none, folder, file };

// Apptainer runs as the job's user, so the daemon may say how.
struct ApptainerSpec {
  std::vector<std::string> command;  // the program and its global options
  std::vector<std::string> options;  // of `exec`
  std::vector<std::string> binds;    // FROM[:TO[:OPTIONS]], left out if FROM is missing
  bool skips_missing_targets = false;
  std::vector<std::string> environment;  // of the runtime, not of the job
  std::string wrapper;
  std::string wrapper_failure_file;
};

// Docker's engine is root's, so these only choose among what EnginePolicy allows.
struct DockerSpec {
  std::vector<std::string> volumes;  // by name
  std::string network;               // empty for the engine's default
  std::vector<ServicePort> ports;
  std::vector<std::string> gpus;       // UUIDs or indexes
  std::vector<std::string> gpu_nodes;  // paths; any but a GPU driver's are left out
  std::string hostname;
  std::int64_t shared_memory_bytes = 0;
  bool always_pulls = false;
  bool follows_tag = false;  // of an image that a job has pulled, while its registry answers
  bool overrides_entrypoint = false;
  bool keeps_capabilities = false;
};

// In a JobSpec that has one, the executable and the environment are those inside. Without an executable the
// image's own command runs, and one without a slash is looked for in PATH.
struct ContainerSpec {
  Runtime runtime = Runtime::apptainer;
  std::string image;  // for Apptainer, a URL or an absolute path
  TrialImage trial = TrialImage::none;
  std::string owner;  // whose jobs may share what is pulled
  ContainerView view;
  Bind iwd;                    // of a job that runs in place
  std::string working_folder;  // inside
  ApptainerSpec apptainer;
  DockerSpec docker;
};

// What the keeper has read from the configuration.
struct EnginePolicy {
  std::string client;  // empty if there is none
  std::vector<std::string> extra_arguments;
  std::map<std::string, std::string> volumes;  // FROM:TO[:OPTIONS] by name
  std::vector<std::string> networks;
  bool may_keep_capabilities = false;
  bool drops_logs = true;
  std::int64_t most_images = 0;
};

struct ContainerPolicy {
  EnginePolicy engine;
  std::int64_t image_cache_bytes = 0;
};

}  // namespace startd::guard
