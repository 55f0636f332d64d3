// Slot types and custom resources: the knobs whose names say what there is.
#include <algorithm>
#include <set>

#include "probes/base/arguments.h"
#include "slots/config/names.h"
#include "slots/config/values.h"
#include "slots/settings/compile.h"
#include "slots/settings/gpu_options.h"

namespace startd::config {
namespace {

constexpr std::string_view kGpuResource = "GPUs";

std::set<int> slot_type_ids(const Config& config) {
  std::set<int> ids;
  for (const auto& [name, macro] : config.macros()) {
    for (const std::string_view prefix : {"NUM_SLOTS_TYPE_", "SLOT_TYPE_"}) {
      const std::optional<NumberedName> numbered = split_numbered(without_subsystem(name), prefix);
      if (numbered && numbered->rest.empty() && numbered->number > 0) ids.insert(numbered->number);
    }
  }
  return ids;
}

SlotType read_slot_type(KnobReader& reader, SlotType type) {
  const std::string id = std::to_string(type.id);
  reader.read_scope(KnobSection::Scope::slot_type, {.type = &type}, id);
  // HTCondor stops reading a share after its number, so a comment behind the last one does no harm there.
  type.shares = trim(std::string_view(type.shares).substr(0, type.shares.find('#')));
  type.shares_origin = reader.config().origin_of("SLOT_TYPE_" + id);
  type.count_origin = reader.config().origin_of(type.id == 0 ? "NUM_SLOTS" : "NUM_SLOTS_TYPE_" + id);
  return type;
}

// Each with the knob that declares it.
std::map<std::string, Origin, LessNocase> declared_resources(const Config& config) {
  std::map<std::string, Origin, LessNocase> resources;
  for (const auto& [name, macro] : config.macros()) {
    const std::optional<std::string_view> resource = declared_resource(name);
    if (!resource || !config.is_set(without_subsystem(name))) continue;
    resources.emplace(equals_nocase(*resource, kGpuResource) ? kGpuResource : *resource, macro.origin);
  }
  return resources;
}

// Sets the resource up for detection, if its command is condor_gpu_discovery or it has no source at all.
void read_gpu_discovery(KnobReader& reader, MachineResource& gpus, const std::string& default_options) {
  if (!gpus.quantity.empty()) return;
  const Config& config = reader.config();
  const bool is_default = gpus.inventory_command.empty();
  StringList words = split_arguments(is_default ? default_options : gpus.inventory_command).value_or({});
  if (is_default) {
    if (to_boolean(default_options).has_value()) words.clear();
    words.insert(words.begin(), reader.text("LIBEXEC") + "/condor_gpu_discovery");
  }
  if (words.empty() || !matches_any("condor_gpu_discovery */condor_gpu_discovery", words.front())) return;
  gpus.inventory_command.clear();
  gpus.discovery_options.assign(words.begin() + 1, words.end());
  const StringList unknown = GpuOptions::parse(gpus.discovery_options).unknown;
  // A node that says nothing of GPUs or of HTCondor's programs starts no process for them.
  if (!is_default || !unknown.empty() || config.is_set("LIBEXEC")) gpus.discovery_program = words.front();
  for (const std::string& option : unknown) {
    const char* knob = config.is_set("GPU_DISCOVERY_EXTRA") ? "GPU_DISCOVERY_EXTRA" : "STARTD_DETECT_GPUS";
    reader.add_warning(config.is_set(knob) ? config.origin_of(knob) : gpus.origin,
                       fmt::format("the built-in search for GPUs has no option {}; that needs the program {}",
                                   excerpt(option), printable(words.front())),
                       Finding::Kind::not_honoured);
  }
}

bool is_usable_resource(KnobReader& reader, const std::string& name, const Origin& origin) {
  const StringList allowed = reader.list("MACHINE_RESOURCE_NAMES");
  const auto is_this = [&](const std::string& other) { return equals_nocase(other, name); };
  if (!allowed.empty() && std::none_of(allowed.begin(), allowed.end(), is_this)) {
    if (origin.is_set())
      reader.add_warning(origin, name + " is not in MACHINE_RESOURCE_NAMES, so it is not offered");
    return false;
  }
  if (!classad::is_plain_name(name) || matches_any("CPU CPUS DISK SWAP MEM MEMORY RAM", name)) {
    reader.add_error(origin, fmt::format("{} cannot be the name of a custom resource", excerpt(name)));
    return false;
  }
  return true;
}

}  // namespace

void read_slot_types(KnobReader& reader, Settings& settings) {
  SizingSettings& layout = settings.sizing;
  for (const int id : slot_type_ids(reader.config())) {
    SlotType type = read_slot_type(reader, {.id = id, .name_prefix = layout.untyped.name_prefix});
    if (type.count > 0) {
      layout.types.push_back(std::move(type));
    } else if (!type.count_origin.is_set() && !type.shares.empty()) {
      reader.add_warning(type.shares_origin,
                         fmt::format("SLOT_TYPE_{0} makes no slots without NUM_SLOTS_TYPE_{0}", id));
    }
  }
  if (reader.config().is_set("NUM_SLOTS_TYPE_0")) {
    reader.add_error(reader.config().origin_of("NUM_SLOTS_TYPE_0"),
                     "NUM_SLOTS_TYPE_0 cannot be set; number types from 1");
  }
  layout.untyped.partitionable = true;
  layout.untyped = read_slot_type(reader, layout.untyped);
}

void read_resources(KnobReader& reader, Settings& settings) {
  auto declared = declared_resources(reader.config());
  const std::string detection = reader.text("STARTD_DETECT_GPUS");
  if (!detection.empty() && to_boolean(detection) != false) declared.emplace(kGpuResource, Origin{});

  settings.hardware.detect_gpus = false;
  for (const auto& [name, origin] : declared) {
    if (!is_usable_resource(reader, name, origin)) continue;
    MachineResource resource{.name = name, .origin = origin};
    reader.read_scope(KnobSection::Scope::resource, {.resource = &resource}, name);
    if (!resource.inventory_command.empty()) resource.quantity.clear();
    if (name == kGpuResource) {
      read_gpu_discovery(reader, resource, detection);
      settings.hardware.detect_gpus = resource.quantity.empty() && resource.inventory_command.empty();
    }
    settings.sizing.resources.push_back(std::move(resource));
  }
}

}  // namespace startd::config
