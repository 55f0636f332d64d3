#include "slots/settings/check.h"

#include <algorithm>
#include <set>

#include "slots/settings/check_parts.h"
#include "slots/settings/compile.h"
#include "slots/settings/vocabulary.h"

namespace startd::config {
namespace {

void append_findings(std::vector<Finding>& findings, const std::vector<Finding>& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

std::vector<Finding> warnings_after_reading(const KnobReader& reader) {
  const Config& config = reader.config();
  std::vector<Finding> findings = config.warnings();
  const auto is_set = [](const auto& entry) { return entry.second.origin.is_set(); };
  if (std::none_of(config.macros().begin(), config.macros().end(), is_set)) return findings;

  for (Finding& finding : check_names(config)) {
    if (finding.kind == Finding::Kind::typo || finding.kind == Finding::Kind::old_name)
      findings.push_back(std::move(finding));
  }
  for (const auto& [finding, fatal] : reader.problems()) {
    if (!fatal)
      findings.push_back({Finding::Severity::warning, finding.kind, finding.origin, finding.message});
  }
  sort_findings(config, findings);
  return findings;
}

}  // namespace

std::string spelling_hint(const Config& config, std::string_view name) {
  const Vocabulary vocabulary(config);
  const std::optional<std::string> meant = vocabulary.knows(name) ? std::nullopt : vocabulary.suggest(name);
  return meant ? "; did you mean " + *meant + "?" : "";
}

void sort_findings(const Config& config, std::vector<Finding>& findings) {
  std::map<std::string_view, std::size_t> file_order;
  for (const std::string& file : config.files()) file_order.emplace(file, file_order.size());
  const auto place = [&](const Finding& finding) {
    const auto file = file_order.find(finding.origin.file);
    return std::pair(file == file_order.end() ? file_order.size() : file->second, finding.origin.line);
  };
  std::set<std::string> seen;
  std::erase_if(findings, [&](const Finding& finding) { return !seen.insert(finding.describe()).second; });
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const Finding& a, const Finding& b) { return place(a) < place(b); });
}

std::vector<Finding> check(const Config& config) {
  std::vector<Finding> findings = config.warnings();
  KnobReader reader(config);
  const Settings settings = read_settings(reader);
  for (const Problem& problem : reader.problems()) findings.push_back(problem.finding);
  append_findings(findings, check_names(config));
  append_findings(findings, check_security(config, settings));
  append_findings(findings, check_policy_attributes(config, settings));
  sort_findings(config, findings);
  return findings;
}

std::vector<Finding> startup_warnings(const Config& config) {
  KnobReader reader(config);
  read_settings(reader);
  return warnings_after_reading(reader);
}

Result<Settings> compile_with_warnings(Config config, std::vector<Finding>& warnings) {
  return compile(std::move(config),
                 [&](const KnobReader& reader) { warnings = warnings_after_reading(reader); });
}

Result<> require_safe_to_serve(const Config& config) {
  std::vector<std::string> reasons;
  for (const Finding& finding : check(config)) {
    if (finding.kind == Finding::Kind::unsafe) reasons.push_back(finding.placed_message());
  }
  if (reasons.empty()) return {};
  return fail("will not serve without a security or isolation setting that the configuration asks for:\n{}",
              join(reasons, "\n"));
}

}  // namespace startd::config
