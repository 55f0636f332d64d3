// The knobs that HTCondor's master and starters read under their own names: MASTER.X and SLOT_TYPE_<N>.X.
#include <algorithm>
#include <set>

#include "slots/config/names.h"
#include "slots/config/values.h"
#include "slots/settings/compile.h"
#include "slots/settings/restrictions.h"
#include "slots/settings/transforms.h"

namespace startd::config {
namespace {

void settle_jobs(KnobReader& reader, JobSettings& jobs) {
  const std::string inherited =
      reader.text(starter_name(reader.config(), "JOB_INHERITS_STARTER_ENVIRONMENT"));
  jobs.inherits_environment = to_boolean(inherited).value_or(false);
  if (to_boolean(inherited)) return;
  jobs.inherited_variables = split(inherited, ",; \t");
  if (inherited.find_first_of("<>=()\"#") != std::string::npos) {
    reader.add_error(
        reader.config().origin_of("JOB_INHERITS_STARTER_ENVIRONMENT"),
        fmt::format(
            "JOB_INHERITS_STARTER_ENVIRONMENT is {}, which is neither true, false nor a list of variables",
            excerpt(inherited)));
  }
}

std::set<int> types_with_starter_knobs(const Config& config) {
  std::set<int> ids;
  for (const auto& [name, macro] : config.macros()) {
    const std::optional<NumberedName> numbered = split_numbered(name, "SLOT_TYPE_");
    if (numbered && numbered->rest.starts_with('.')) ids.insert(numbered->number);
  }
  return ids;
}

}  // namespace

void read_master(KnobReader& reader, Settings& settings) {
  const Config seen = reader.config().seen_by("MASTER", "STARTD");
  KnobReader master(seen);
  ShutdownRules& rules = settings.master.shutdown;
  for (const auto& [name, rule] :
       {std::pair("DAEMON_SHUTDOWN", &rules.graceful), std::pair("DAEMON_SHUTDOWN_FAST", &rules.fast)}) {
    if (const auto setting = master.first_of({name})) master.store(find_knob(name)->type, *setting, rule);
  }
  for (const std::string& name : split(master.text("MASTER_ATTRS") + " " + master.text("MASTER_EXPRS"))) {
    if (auto attribute = read_attribute(master, name, master.first_of({name})))
      settings.master.attributes.push_back(*std::move(attribute));
  }
  reader.add_problems_of(master);
}

void read_starter_settings(KnobReader& reader, Settings& settings) {
  settle_jobs(reader, settings.jobs);
  settings.jobs.unmet = find_unmet_restrictions(reader);
  for (UnmetRestriction& unmet : find_unmet_transforms(reader))
    settings.jobs.unmet.push_back(std::move(unmet));

  std::map<int, std::shared_ptr<const Settings>> by_type;
  for (const int id : types_with_starter_knobs(reader.config())) {
    const auto is_this = [&](const SlotType& type) { return type.id == id; };
    if (id != 0 && std::ranges::none_of(settings.sizing.types, is_this)) continue;
    if (by_type.size() == kMaxStarterViews) {
      return reader.add_error(
          {}, fmt::format("over {} slot types have a SLOT_TYPE_<N>.<knob>", kMaxStarterViews));
    }
    Settings own = settings;
    own.config = std::make_shared<const Config>(reader.config().seen_by(fmt::format("SLOT_TYPE_{}", id)));
    KnobReader starter(*own.config);
    own.jobs = {};
    starter.read_scope(KnobSection::Scope::starter, {.all = &own});
    settle_jobs(starter, own.jobs);
    for (UnmetRestriction& unmet : find_unmet_restrictions(starter, id))
      settings.jobs.unmet.push_back(std::move(unmet));
    reader.add_problems_of(starter);
    by_type[id] = std::make_shared<const Settings>(std::move(own));
  }
  settings.of_starters = std::move(by_type);
}

const Settings& Settings::for_jobs_of(int type_id) const {
  const auto own = of_starters.find(type_id);
  return own == of_starters.end() ? *this : *own->second;
}

}  // namespace startd::config
