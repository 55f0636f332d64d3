#include "slots/settings/site_maps.h"

#include "slots/config/named_file.h"
#include "slots/settings/knob_reader.h"

namespace startd::config {
namespace {

Result<> add_from_file(classad::UserMaps& maps, const std::string& name, const std::string& path) {
  return in_context(printable(path), maps.add(name, TRY(read_named_file(path))));
}

void add_map(classad::UserMaps& maps, KnobReader& reader, const std::string& name) {
  const Config& config = reader.config();
  const std::string file_knob = "CLASSAD_USER_MAPFILE_" + name;
  const bool is_file = config.is_set(file_knob);
  const std::string knob = is_file ? file_knob : "CLASSAD_USER_MAPDATA_" + name;
  if (!config.is_set(knob)) {
    return reader.add_warning(
        config.origin_of(kUserMapNames),
        printable(fmt::format("the map {} finds nobody: set {} or {}", name, file_knob, knob)));
  }
  const std::optional<Setting> setting = reader.find(knob);
  if (!setting) return;
  const Result<> added = is_file ? add_from_file(maps, name, setting->text) : maps.add(name, setting->text);
  if (!added)
    reader.add_error(setting->origin, fmt::format("{}: {}", printable(knob), added.error().message));
}

}  // namespace

Result<> SiteMaps::check() const {
  for (const Finding& finding : findings) {
    if (finding.severity == Finding::Severity::error) return Error{finding.placed_message()};
  }
  return {};
}

SiteMaps read_site_maps(const Config& config) {
  SiteMaps site;
  KnobReader reader(config);
  for (const std::string& name : reader.list(kUserMapNames)) add_map(site.maps, reader, name);
  for (const Problem& problem : reader.problems()) site.findings.push_back(problem.finding);
  return site;
}

Result<> use_site_maps(const Config& config) {
  SiteMaps site = read_site_maps(config);
  TRY(site.check());
  classad::UserMaps::put_in_force(std::move(site.maps));
  return {};
}

}  // namespace startd::config
