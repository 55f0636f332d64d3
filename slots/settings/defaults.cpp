#include "slots/settings/defaults.h"

#include <utility>

#include "slots/config/load.h"
#include "slots/settings/knob.h"

namespace startd::config {
namespace {

// Not knobs of ours, but sites build on them.
constexpr std::pair<std::string_view, std::string_view> kPredefinedMacros[] = {
    {"MINUTE", "60"},
    {"HOUR", "3600"},

    {"STANDARD", "1"},
    {"VANILLA", "5"},
    {"MPI", "8"},
    {"VM", "13"},
    {"IsStandard", "(TARGET.JobUniverse == $(STANDARD))"},
    {"IsVanilla", "(TARGET.JobUniverse == $(VANILLA))"},
    {"IsMPI", "(TARGET.JobUniverse == $(MPI))"},
    {"IsVM", "(TARGET.JobUniverse == $(VM))"},
    {"SmallJob", "(TARGET.ImageSize < (15 * 1024))"},
    {"MediumJob", "(TARGET.ImageSize >= (15 * 1024) && TARGET.ImageSize < (50 * 1024))"},
    {"BigJob", "(TARGET.ImageSize >= (50 * 1024))"},

    {"BackgroundLoad", "0.3"},
    {"HighLoad", "0.5"},
    {"StartIdleTime", "15 * $(MINUTE)"},
    {"ContinueIdleTime", "5 * $(MINUTE)"},
    {"MaxSuspendTime", "10 * $(MINUTE)"},
    {"MaxVacateTime", "10 * $(MINUTE)"},
    {"StateTimer", "(time() - EnteredCurrentState)"},
    {"ActivityTimer", "(time() - EnteredCurrentActivity)"},
    {"BenchmarkTimer", "(time() - LastBenchmark)"},

    {"IsStartd", "true"},
    {"IsCollector", "false"},
    {"IsMaster", "false"},
    {"IsNegotiator", "false"},
    {"IsSchedd", "false"},
    {"IsShadow", "false"},
    {"IsStarter", "false"},
    {"IsSubmit", "false"},
    {"IsTool", "false"},
    {"IsWindows", "false"},

    {"RELEASE_DIR", "/usr"},
    {"BIN", "$(RELEASE_DIR)/bin"},
    {"SBIN", "$(RELEASE_DIR)/sbin"},
    {"LIB", "$(RELEASE_DIR)/lib"},
    {"LIBEXEC", "$(RELEASE_DIR)/libexec"},
    {"LOCK", "$(LOG)"},
    {"DAEMON_LIST", "MASTER"},
    {"MAX_DEFAULT_LOG", "10 Mb"},
    {"COLLECTOR_HOST_STRING", "\"$(COLLECTOR_HOST)\""},
};

bool is_visible(const Knob& knob) { return !knob.initial.text.empty() && knob.initial.visible; }

}  // namespace

Result<Config> load(const HostFacts& host, const Sources& sources) {
  return load(host, sources, {default_macro, default_macro_names});
}

Result<Config> decode(std::string_view bytes) {
  return Config::decode(bytes, {default_macro, default_macro_names});
}

std::optional<Macro> default_macro(std::string_view name) {
  if (const Knob* knob = find_knob(name); knob && is_visible(*knob)) {
    return Macro{std::string(knob->name), std::string(knob->initial.text)};
  }
  for (const auto& [known, text] : kPredefinedMacros) {
    if (known.size() == name.size() && equals_nocase(known, name))
      return Macro{std::string(known), std::string(text)};
  }
  return std::nullopt;
}

std::vector<std::string_view> default_macro_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, text] : kPredefinedMacros) names.push_back(name);
  for (const KnobSection& section : knob_sections()) {
    for (const Knob& knob : section.knobs) {
      if (is_visible(knob)) names.push_back(knob.name);
    }
  }
  return names;
}

}  // namespace startd::config
