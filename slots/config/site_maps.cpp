#include "slots/config/site_maps.h"

#include "probes/base/files.h"
#include "slots/config/expander.h"

namespace startd::config {
namespace {

// Unlike Config::value(), it leaves the file and line out of a failure: a finding has its own.
Result<std::string> expanded(const Config& config, std::string_view knob) {
  return TRY(Expander(config).value_of(knob)).value_or("");
}

Finding error_in(const Config& config, std::string_view knob, const Error& error) {
  return {.origin = config.origin_of(knob), .message = fmt::format("{}: {}", printable(knob), error.message)};
}

Result<> add_from_file(classad::UserMaps& maps, const std::string& name, const std::string& path) {
  return in_context(printable(path), maps.add(name, TRY(read_file(path))));
}

void add_map(SiteMaps& site, const Config& config, const std::string& name) {
  const std::string file_knob = "CLASSAD_USER_MAPFILE_" + name;
  const bool is_file = config.is_set(file_knob);
  const std::string knob = is_file ? file_knob : "CLASSAD_USER_MAPDATA_" + name;
  if (!config.is_set(knob)) {
    site.findings.push_back(
        {.severity = Finding::Severity::warning,
         .origin = config.origin_of(kUserMapNames),
         .message = printable(fmt::format("the map {} finds nobody: set {} or {}", name, file_knob, knob))});
    return;
  }
  const Result<std::string> value = expanded(config, knob);
  if (!value) return site.findings.push_back(error_in(config, knob, value.error()));
  const Result<> added = is_file ? add_from_file(site.maps, name, *value) : site.maps.add(name, *value);
  if (!added) site.findings.push_back(error_in(config, knob, added.error()));
}

}  // namespace

Result<> SiteMaps::check() const {
  for (const Finding& finding : findings) {
    if (finding.severity != Finding::Severity::error) continue;
    return fail("{}{}", finding.origin.is_set() ? finding.origin.describe() + ": " : "", finding.message);
  }
  return {};
}

SiteMaps read_site_maps(const Config& config) {
  const Result<std::string> names = expanded(config, kUserMapNames);
  if (!names) return {.findings = {error_in(config, kUserMapNames, names.error())}};
  SiteMaps site;
  for (const std::string& name : split(*names)) add_map(site, config, name);
  return site;
}

Result<> use_site_maps(const Config& config) {
  SiteMaps site = read_site_maps(config);
  TRY(site.check());
  classad::UserMaps::put_in_force(std::move(site.maps));
  return {};
}

}  // namespace startd::config
