// The settings of one slot: SLOT<N>_, where it counts, wins over SLOT_TYPE_<N>_, and that over the plain
// knob.
#include <algorithm>
#include <set>

#include "slots/config/names.h"
#include "slots/config/values.h"
#include "slots/settings/compile.h"

namespace startd::config {
namespace {

constexpr KnobType kAnyExpression = {KnobType::Syntax::expression};

class SlotReader {
 public:
  // `prefixes` are the overrides to apply, strongest first.
  SlotReader(KnobReader& reader, const Settings& settings, StringList prefixes)
      : reader_(reader), settings_(settings), prefixes_(std::move(prefixes)), slot_(settings.any_slot) {}

  SlotSettings read() && {
    const StringList attributes = attribute_names();
    override_table_knobs();
    if (const auto execute = find_override("EXECUTE")) slot_.execute = execute->text;
    for (const std::string_view request : {"RequestCpus", "RequestMemory", "RequestDisk"}) {
      read_entry(slot_.modify_request, "MODIFY_REQUEST_EXPR_", std::string(request));
    }
    for (const std::string_view resource : {"Cpus", "Memory", "Disk"})
      read_consumption(std::string(resource));
    for (const MachineResource& resource : settings_.sizing.resources) read_consumption(resource.name);
    read_attributes(attributes);
    for (StringList* clauses : {&slot_.clauses, &slot_.partitionable_clauses, &slot_.dynamic_clauses})
      read_clauses(*clauses);
    read_health();
    return std::move(slot_);
  }

 private:
  StringList prefixed(std::string_view name) const {
    const bool per_slot = takes_slot_prefix(name, published_.contains(name));
    StringList names;
    for (const std::string& prefix : prefixes_) {
      if (per_slot || starts_with_nocase(prefix, "SLOT_TYPE_")) names.push_back(prefix + std::string(name));
    }
    return names;
  }

  std::optional<Setting> find_override(std::string_view name) { return reader_.first_of(prefixed(name)); }

  // Without prefixes we are making any_slot, for which the plain knob is what counts.
  std::optional<Setting> find_changed(const std::string& name) {
    return prefixes_.empty() ? reader_.first_of({name}) : find_override(name);
  }

  void override_table_knobs() {
    for (const KnobSection& section : knob_sections()) {
      if (section.scope != KnobSection::Scope::slot) continue;
      for (const Knob& knob : section.knobs) {
        if (!knob.field) continue;
        std::optional<Setting> setting =
            knob.preferred.empty() ? std::nullopt : find_override(knob.preferred);
        if (!setting) setting = find_override(knob.name);
        if (setting) reader_.store(knob.type, *setting, knob.field({.slot = &slot_}));
      }
    }
  }

  void read_entry(std::map<std::string, classad::Expr, LessNocase>& entries, std::string_view family,
                  const std::string& key) {
    if (const auto setting = find_changed(std::string(family) + key))
      reader_.store(kAnyExpression, *setting, &entries[key]);
  }

  void read_consumption(const std::string& resource) {
    read_entry(slot_.consumption, "CONSUMPTION_", resource);
    if (slot_.consumption.contains(resource)) return;
    const std::string as_requested =
        fmt::format("ifThenElse(TARGET.Request{0} =?= undefined, 0, TARGET.Request{0})", resource);
    slot_.consumption[resource] = classad::parse_expr(as_requested).value_or({});
  }

  // Notes them in `published_` too.
  StringList attribute_names() {
    StringList names;
    for (const std::string_view list :
         {"STARTD_ATTRS", "STARTD_EXPRS", "SYSTEM_STARTD_ATTRS", "STARTD_LATCH_EXPRS"}) {
      StringList knobs = prefixed(list);
      knobs.emplace(knobs.begin(), list);
      for (const std::string& knob : knobs) {
        for (std::string& name : reader_.list(knob)) {
          if (published_.insert(name).second) names.push_back(std::move(name));
        }
      }
    }
    return names;
  }

  // Nothing if there is no value. As in HTCondor, a type that sets it to nothing does without.
  std::optional<Setting> attribute_text(const std::string& name) {
    for (const std::string& knob : prefixed(name)) {
      std::optional<Setting> setting = reader_.find(knob);
      if (setting && !setting->text.empty()) return setting;
      if (setting && starts_with_nocase(knob, "SLOT_TYPE_")) return std::nullopt;
    }
    return reader_.first_of({name});
  }

  void read_attributes(const StringList& names) {
    slot_.attributes.clear();
    for (const std::string& name : names) {
      if (auto attribute = read_attribute(reader_, name, attribute_text(name)))
        slot_.attributes.push_back(*std::move(attribute));
    }
  }

  // A clause that does not parse is not published, so that no job meets it.
  void read_clauses(StringList& clauses) {
    std::erase_if(clauses, [&](const std::string& name) {
      if (matches_any("START WithinResourceLimits Healthy", name)) return true;
      const std::optional<Setting> setting = attribute_text(name);
      if (auto attribute = read_attribute(reader_, name, setting))
        slot_.attributes.push_back(*std::move(attribute));
      return !setting;
    });
  }

  void read_health() {
    StringList names = prefixed("STARTD_HEALTH_EXPRS");
    names.emplace_back("STARTD_HEALTH_EXPRS");
    if (std::optional<Setting> setting = reader_.first_of(names)) {
      classad::Expr checks;
      setting->text = "{" + setting->text + "}";
      if (reader_.store(kAnyExpression, *setting, &checks) && checks.list() != nullptr) add_health(checks);
    }
    const auto is_health = [](const NamedExpr& attribute) {
      return equals_nocase(attribute.name, "Healthy");
    };
    if (std::ranges::any_of(slot_.attributes, is_health)) slot_.clauses.emplace_back("Healthy");
  }

  // The 1 makes a node healthy while every check is still undefined.
  void add_health(const classad::Expr& checks) {
    std::vector<classad::Expr> with_one = *checks.list();
    with_one.emplace_back(1);
    const auto add = [&](const char* name, const std::string& text) {
      slot_.attributes.push_back({name, classad::parse_expr(text).value_or(classad::Expr(false))});
    };
    slot_.attributes.push_back({"HealthExprs", checks});
    add("HealthFactor", fmt::format("sum(HealthExprs) / {}.0", checks.list()->size()));
    add("Healthy", fmt::format("min({})", classad::Expr(std::move(with_one)).to_string()));
  }

  KnobReader& reader_;
  const Settings& settings_;
  StringList prefixes_;
  NameSet published_;
  SlotSettings slot_;
};

// Whether a macro with this prefix changes what for_slot() gives. Sites with a user for each slot are common.
bool has_overrides(const Config& config, const std::string& prefix) {
  for (const std::string& start : {prefix, std::string(kStartdPrefix) + prefix}) {
    auto macro = config.macros().lower_bound(start);
    for (; macro != config.macros().end() && starts_with_nocase(macro->first, start); ++macro) {
      if (!matches_any("USER <N>_USER PARTITIONABLE", std::string_view(macro->first).substr(start.size())))
        return true;
    }
  }
  return false;
}

NameSet override_prefixes(const Config& config) {
  NameSet prefixes;
  for (const auto& [full_name, macro] : config.macros()) {
    const std::string_view name = without_subsystem(full_name);
    if (const auto rest = after_slot_prefix(name))
      prefixes.emplace(name.substr(0, name.size() - rest->size()));
  }
  return prefixes;
}

}  // namespace

std::optional<NamedExpr> read_attribute(KnobReader& reader, const std::string& name,
                                        const std::optional<Setting>& setting) {
  if (!setting) return std::nullopt;
  const std::size_t first_problem = reader.problems().size();
  classad::Expr expr;
  if (!classad::is_plain_name(name)) {
    reader.add_error(setting->origin, fmt::format("{} cannot be the name of an attribute", excerpt(name)));
  } else if (reader.store(kAnyExpression, *setting, &expr)) {
    return NamedExpr{name, std::move(expr)};
  }
  const bool lacks_quotes = setting->text.find_first_of("\"#") == std::string::npos;
  reader.tolerate_since(first_problem, lacks_quotes ? "it is not published (a string needs double quotes)"
                                                    : "it is not published");
  return std::nullopt;
}

void read_slot_settings(KnobReader& reader, Settings& settings) {
  reader.read_scope(KnobSection::Scope::slot, {.slot = &settings.any_slot});
  settings.any_slot.execute = settings.daemon.execute.path;
  settings.any_slot = SlotReader(reader, settings, {}).read();
  for (const std::string& prefix : override_prefixes(reader.config())) {
    if (has_overrides(reader.config(), prefix)) SlotReader(reader, settings, {prefix}).read();
  }
}

SlotSettings Settings::for_slot(int slot_id, int type_id) const {
  if (!config) return any_slot;
  StringList prefixes = {fmt::format("SLOT{}_", slot_id), fmt::format("SLOT_TYPE_{}_", type_id)};
  std::erase_if(prefixes, [&](const std::string& prefix) { return !has_overrides(*config, prefix); });
  KnobReader reader(*config);
  SlotSettings slot = prefixes.empty() ? any_slot : SlotReader(reader, *this, std::move(prefixes)).read();
  slot.user = slot_user(slot_id, 0);
  return slot;
}

std::string Settings::slot_user(int slot_id, int dynamic_id) const {
  if (!config) return "";
  const std::string parent = fmt::format("slot{}", slot_id);
  const std::string name = dynamic_id == 0 ? parent : fmt::format("{}_{}", parent, dynamic_id);
  Expander expander(*config);
  expander.bind("STARTER_SLOT_NAME", name);
  for (const std::string& knob : {name + "_USER", std::string("NOBODY_SLOT_USER"), parent + "_USER"}) {
    const std::optional<std::string> user =
        expander.value_of(starter_name(*config, knob)).value_or(std::nullopt);
    if (user && !user->empty()) return *user;
  }
  return "";
}

}  // namespace startd::config
