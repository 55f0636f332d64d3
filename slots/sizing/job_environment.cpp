#include "slots/sizing/job_environment.h"

#include <algorithm>

#include "slots/sizing/gpus.h"

namespace startd::slots {
namespace {

constexpr std::string_view kCudaVariable = "CUDA_VISIBLE_DEVICES";

// `NAME`, or `NAME=/pattern/replacement/`, which rewrites each device's id.
struct VariableRule {
  std::string name;
  std::string pattern;
  std::string replacement;
};

Result<std::vector<VariableRule>> parse_variable_rules(std::string_view text) {
  std::vector<VariableRule> rules;
  for (std::size_t start = 0; (start = text.find_first_not_of(kListSeparators)) != std::string_view::npos;) {
    text.remove_prefix(start);
    const std::size_t name_end = std::min(text.find_first_of("=, \t\r\n"), text.size());
    if (name_end == 0) return fail("a variable's name is missing before '{}'", text);
    VariableRule& rule = rules.emplace_back(VariableRule{std::string(text.substr(0, name_end))});
    text = trim(text.substr(name_end));
    if (!text.starts_with('=')) continue;
    text = trim(text.substr(1));
    const std::size_t middle = text.empty() ? std::string_view::npos : text.find(text[0], 1);
    const std::size_t end = middle == std::string_view::npos ? middle : text.find(text[0], middle + 1);
    if (end == std::string_view::npos)
      return fail("{}= must be followed by /pattern/replacement/", rule.name);
    rule.pattern = text.substr(1, middle - 1);
    rule.replacement = text.substr(middle + 1, end - middle - 1);
    text.remove_prefix(end + 1);
  }
  return rules;
}

// Nothing if the pattern is no regular expression.
std::optional<std::string> rewrite_id(const VariableRule& rule, std::string id) {
  if (rule.pattern.empty()) {
    // These take the number of a device that has no UUID.
    const bool takes_numbers = rule.name == kCudaVariable || rule.name == "GPU_DEVICE_ORDINAL";
    if (takes_numbers && !id.starts_with("GPU-") && !id.starts_with("MIG-")) {
      std::erase_if(id, [](char c) { return !is_digit(c); });
    }
    return id;
  }
  std::string replacement = rule.replacement;
  for (std::size_t i = 0; i + 1 < replacement.size(); ++i) {
    if (replacement[i] == '$' && is_digit(replacement[i + 1])) replacement[i] = '\\';
  }
  classad::Ad ad;
  ad.set("Pattern", rule.pattern);
  ad.set("Id", std::move(id));
  ad.set("Replacement", std::move(replacement));
  if (!ad.set_parsed("Result", "regexp(Pattern, Id) ? replace(Pattern, Id, Replacement) : Id"))
    return std::nullopt;
  return ad.string("Result");
}

std::string rewrite_ids(const VariableRule& rule, const std::vector<std::string>& ids) {
  std::vector<std::string> values;
  values.reserve(ids.size());
  for (const std::string& id : ids) values.push_back(rewrite_id(rule, id).value_or(id));
  return join(values, ",");
}

// CUDA takes a list of UUIDs only if they are whole. Empty unless every device has one.
std::string whole_uuids(const Inventory& inventory, const CustomResource& resource,
                        const std::vector<std::string>& ids) {
  std::vector<std::string> uuids;
  for (const std::string& id : ids) {
    const Device* device = resource.find(id);
    if (device == nullptr) return "";
    std::optional<std::string> uuid = device->gpu ? inventory.gpus[*device->gpu].uuid : std::nullopt;
    if (!uuid) uuid = device->properties.string("DeviceUuid");
    if (!uuid) return "";
    const std::string whole = id.starts_with("MIG-")                                   ? id
                              : uuid->starts_with("GPU-") || uuid->starts_with("MIG-") ? *uuid
                                                                                       : "GPU-" + *uuid;
    if (std::ranges::find(uuids, whole) == uuids.end()) uuids.push_back(whole);
  }
  return join(uuids, ",");
}

// Empty unless all are AMD's.
std::vector<const probes::Gpu*> amd_gpus_behind(const Inventory& inventory, const DeviceIds& assigned) {
  std::vector<const probes::Gpu*> gpus = gpus_behind(inventory, assigned);
  if (!std::ranges::all_of(gpus, &probes::Gpu::is_amd)) gpus.clear();
  return gpus;
}

// A UUID is right whichever GPUs the job can open.
std::string rocm_devices(const std::vector<const probes::Gpu*>& gpus, bool hides_others) {
  std::vector<std::string> chosen;
  for (const probes::Gpu* gpu : gpus) {
    const auto is_before = [&](const probes::Gpu* other) { return other->ordinal < gpu->ordinal; };
    const auto number = hides_others ? std::ranges::count_if(gpus, is_before) : gpu->ordinal;
    chosen.push_back(gpu->rocm_uuid.empty() ? std::to_string(number) : gpu->rocm_uuid);
  }
  return join(chosen, ",");
}

// ROCR_VISIBLE_DEVICES chooses among the GPUs that the job can open, and the others among those that it
// leaves.
void add_rocm_variables(const std::vector<const probes::Gpu*>& gpus,
                        std::map<std::string, std::string>& variables) {
  std::vector<std::string> counted;
  while (counted.size() < gpus.size()) counted.push_back(std::to_string(counted.size()));
  variables["ROCR_VISIBLE_DEVICES"] = rocm_devices(gpus, false);
  for (const char* name : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
    variables[name] = join(counted, ",");
  variables["NVIDIA_VISIBLE_DEVICES"] = "none";
}

void add_gpu_variables(const Inventory& inventory, const CustomResource& resource,
                       const std::vector<std::string>& ids, std::map<std::string, std::string>& variables) {
  const VariableRule by_default{.name = std::string(kCudaVariable)};
  std::string& visible = variables
                             .try_emplace(by_default.name, ids.empty() ? resource.unassigned_value
                                                                       : rewrite_ids(by_default, ids))
                             .first->second;
  if (std::string uuids = whole_uuids(inventory, resource, ids); !uuids.empty()) visible = std::move(uuids);
  variables.try_emplace("NVIDIA_VISIBLE_DEVICES", ids.empty() ? "none" : visible);
}

}  // namespace

Variables device_environment(const Inventory& inventory, const DeviceIds& assigned) {
  std::map<std::string, std::string> variables;
  for (const CustomResource& resource : inventory.resources) {
    if (!resource.is_named() && resource.quantity > 0) continue;
    const std::vector<std::string>& ids = ids_of(assigned, resource.name);
    const std::vector<VariableRule> rules = parse_variable_rules(resource.environment).value_or({});
    for (const VariableRule& rule : rules) {
      variables[rule.name] = ids.empty() ? resource.unassigned_value : rewrite_ids(rule, ids);
    }
    if (!ids.empty() || !rules.empty()) {
      variables["_CONDOR_Assigned" + resource.name] =
          ids.empty() ? resource.unassigned_value : join(ids, ",");
    }
    if (equals_nocase(resource.name, kGpus)) add_gpu_variables(inventory, resource, ids, variables);
  }
  if (const auto gpus = amd_gpus_behind(inventory, assigned); !gpus.empty())
    add_rocm_variables(gpus, variables);
  return {variables.begin(), variables.end()};
}

std::vector<std::string> variables_if_gpus_are_hidden(const Inventory& inventory, const DeviceIds& assigned) {
  const std::vector<const probes::Gpu*> gpus = amd_gpus_behind(inventory, assigned);
  if (gpus.empty()) return {};
  return {"ROCR_VISIBLE_DEVICES=" + rocm_devices(gpus, true)};
}

Result<> check_environment_rule(const CustomResource& resource) {
  const std::vector<VariableRule> rules = TRY(parse_variable_rules(resource.environment));
  for (const VariableRule& rule : rules) {
    if (!rewrite_id(rule, "")) return fail("'{}' is no regular expression", rule.pattern);
  }
  return {};
}

}  // namespace startd::slots
