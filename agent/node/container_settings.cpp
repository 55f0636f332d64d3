#include "agent/node/container_settings.h"

#include <unistd.h>

#include "slots/config/values.h"
#include "slots/settings/knob_reader.h"

namespace startd::node {
namespace {

template <auto member>
constexpr auto kContainerField = config::added_field<ContainerSettings, member>;
using Is = config::KnobType::Syntax;
using Of = ContainerSettings;

constexpr config::Knob kContainerKnobs[] = {
    {"USE_DEFAULT_CONTAINER",
     {Is::expression},
     "",
     kContainerField<&Of::uses_default_image>,
     "True: a job that asks for no container runs in `DEFAULT_CONTAINER_IMAGE`."},
    {"DEFAULT_CONTAINER_IMAGE",
     {Is::text_or_expression},
     "",
     kContainerField<&Of::default_image>,
     "See `USE_DEFAULT_CONTAINER`."},
    {"SINGULARITY",
     {Is::clearable_text},
     "",
     kContainerField<&Of::singularity>,
     "Apptainer or Singularity. Unset: the one in `LIBEXEC` or `/usr/bin`. Empty: none."},
    {"SINGULARITY_JOB",
     {Is::expression},
     "",
     kContainerField<&Of::singularity_job>,
     "True: the job runs in `SINGULARITY_IMAGE_EXPR`. Neither true nor false: it does not start here."},
    {"SINGULARITY_IMAGE_EXPR",
     {Is::text_or_expression},
     "SingularityImage",
     kContainerField<&Of::image>,
     "The image. If it is a string, it overrules the job's `container_image`."},
    {"SINGULARITY_BIND_EXPR",
     {Is::text_or_expression},
     "",
     kContainerField<&Of::binds>,
     "A list of `FROM[:TO[:ro]]` to mount. A missing `FROM` is left out."},
    {"SINGULARITY_IGNORE_MISSING_BIND_TARGET",
     {Is::boolean},
     "false",
     kContainerField<&Of::skips_missing_targets>,
     "Also leaves out a mount whose `TO` an image folder lacks."},
    {"SINGULARITY_TARGET_DIR",
     {Is::text},
     "",
     kContainerField<&Of::target_folder>,
     "Where the sandbox is inside. It overrules `container_target_dir`."},
    {"SINGULARITY_EXTRA_ARGUMENTS",
     {Is::text},
     "",
     kContainerField<&Of::singularity_arguments>,
     "More options for `exec`, or an expression that gives them."},
    {"SINGULARITY_VERBOSITY",
     {Is::clearable_text},
     "-s",
     kContainerField<&Of::verbosity>,
     "The runtime's first option. What it prints is added to the job's standard error."},
    {"SINGULARITY_USE_PID_NAMESPACES",
     {Is::text},
     "auto",
     kContainerField<&Of::pid_namespaces>,
     "`true`, `false`, or `auto` for wherever the trial shows that they work."},
    {"SINGULARITY_ALLOWED_JOB_ENV_VARS",
     {Is::list},
     "",
     kContainerField<&Of::allowed_variables>,
     "Variables of a job that the runtime may see, beside its name and password for a registry."},
    {"SINGULARITY_ADD_ROCM_FLAG",
     {Is::boolean},
     "false",
     kContainerField<&Of::adds_rocm>,
     "Adds `--rocm` for a job with GPUs."},
    {"SINGULARITY_IMAGE_CACHE_SIZE",
     {.syntax = Is::size, .unit = kMiB},
     "20G",
     kContainerField<&Of::image_cache_mib>,
     "MiB of pulled images and HTTP inputs to keep in each `EXECUTE` folder; 0 for none.",
     "FILE_CACHE_SIZE"},
    {"DOCKER",
     {Is::clearable_text},
     "/usr/bin/docker",
     kContainerField<&Of::docker>,
     "The client of Docker, or Podman. It runs as root. Empty: none."},
    {"DOCKER_EXTRA_ARGUMENTS",
     {Is::arguments},
     "",
     kContainerField<&Of::docker_arguments>,
     "More options for `docker run`."},
    {"DOCKER_VOLUMES",
     {Is::list},
     "",
     kContainerField<&Of::volumes>,
     "Names to advertise as `HasDockerVolume<name>`."},
    {"DOCKER_MOUNT_VOLUMES",
     {Is::list},
     "",
     kContainerField<&Of::mounted_volumes>,
     "The volumes that jobs get."},
    {"DOCKER_VOLUME_DIR_<volume>", {Is::text}, "", nullptr, "`FROM[:TO[:ro]]`."},
    {"DOCKER_VOLUME_DIR_<volume>_MOUNT_IF",
     {Is::expression},
     "",
     nullptr,
     "If set, only jobs of which it is true get the volume."},
    {"DOCKER_NETWORKS",
     {Is::list},
     "",
     kContainerField<&Of::networks>,
     "What `docker_network_type` may be, beside `host`, `none` and `nat`."},
    {"DOCKER_DROP_ALL_CAPABILITIES",
     {Is::expression},
     "true",
     kContainerField<&Of::drops_capabilities>,
     "False: setuid programs of the image work, and the job is never moved to other CPUs."},
    {"DOCKER_SHM_SIZE",
     {Is::expression},
     "",
     kContainerField<&Of::shared_memory_bytes>,
     "Bytes of `/dev/shm`."},
    {"DOCKER_LOG_DRIVER_NONE",
     {Is::boolean},
     "true",
     kContainerField<&Of::drops_logs>,
     "The engine keeps no log of the container."},
    {"DOCKER_IMAGE_CACHE_SIZE",
     {Is::integer},
     "8",
     kContainerField<&Of::most_docker_images>,
     "How many of the images that jobs have pulled to keep."},
};

bool is_program(const std::string& path) { return access(path.c_str(), X_OK) == 0; }

}  // namespace

std::span<const config::Knob> container_knobs() { return kContainerKnobs; }

std::string singularity_program(const config::Settings& settings) {
  const config::Config& config = *settings.config;
  const std::string& named = settings.added.get<ContainerSettings>().singularity;
  if (!named.empty() || config.origin_of("SINGULARITY").is_set()) return named;
  for (const std::string& path : {config.value("LIBEXEC").value_or("") + "/apptainer",
                                  std::string("/usr/bin/apptainer"), std::string("/usr/bin/singularity")}) {
    if (is_program(path)) return path;
  }
  return "";
}

std::string docker_program(const config::Settings& settings) {
  std::string_view named = settings.added.get<ContainerSettings>().docker;
  if (named.starts_with("sudo ")) named = trim(named.substr(std::size("sudo")));
  const std::string path(named);
  return settings.config->is_set("DOCKER") || is_program(path) ? path : "";
}

std::map<std::string, std::string> docker_volumes(const config::Settings& settings) {
  std::map<std::string, std::string> volumes;
  for (const std::string& name : settings.added.get<ContainerSettings>().mounted_volumes) {
    const std::string text =
        settings.config->value(config::starter_name(*settings.config, "DOCKER_VOLUME_DIR_" + name))
            .value_or("");
    if (!text.empty())
      volumes[name] = text.find(':') == std::string::npos ? fmt::format("{0}:{0}", text) : text;
  }
  return volumes;
}

guard::ContainerPolicy container_policy(const config::Settings& settings) {
  const auto& knobs = settings.added.get<ContainerSettings>();
  const config::OptionalExpr& drops = knobs.drops_capabilities;
  const bool always_drops =
      !drops || (drops->references().empty() && config::to_boolean(drops->to_string()) != false);
  return {.engine = {.client = docker_program(settings),
                     .extra_arguments = knobs.docker_arguments,
                     .volumes = docker_volumes(settings),
                     .networks = knobs.networks,
                     .may_keep_capabilities = !always_drops,
                     .drops_logs = knobs.drops_logs,
                     .most_images = knobs.most_docker_images},
          .image_cache_bytes = knobs.image_cache_mib * kMiB};
}

}  // namespace startd::node
