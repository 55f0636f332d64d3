// The command line of a Docker container. Pure.
//
// Root runs it for a daemon that reads the network, so each value is checked here, whatever the daemon did.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/guard/job_spec.h"
#include "agent/root/supervisor/account.h"

namespace startd::root {

struct DockerPlace {
  std::string name;
  std::vector<guard::Bind> mounts;  // the sandbox is the first
  std::vector<std::string> devices;
  std::string first_process;  // inside
  std::string read_only;      // where one of the mounts is
};

// What follows the client's name, up to the image.
Result<std::vector<std::string>> docker_run_options(const guard::JobSpec& spec, const Account& account,
                                                    const guard::EnginePolicy& policy,
                                                    const DockerPlace& place);

struct DockerImage {
  std::string id;
  std::vector<std::string> entrypoint;
  std::vector<std::string> command;
  std::vector<std::string> volumes;
};

// For `docker image inspect --format`.
inline constexpr const char* kDockerImageFormat =
    R"({{printf "I%s\x00" .ID}}{{range .Config.Entrypoint}}{{printf "E%s\x00" .}}{{end}})"
    R"({{range .Config.Cmd}}{{printf "C%s\x00" .}}{{end}})"
    R"({{range $path, $_ := .Config.Volumes}}{{printf "V%s\x00" $path}}{{end}})";
Result<DockerImage> parse_docker_image(std::string_view output);
// As `docker run IMAGE EXECUTABLE ARGUMENTS` would have it.
Result<std::vector<std::string>> docker_arguments(const guard::JobSpec& spec, const DockerImage& image);

}  // namespace startd::root
