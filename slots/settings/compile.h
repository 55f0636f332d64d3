// The steps of compile(). check() runs them too, to see every problem rather than the first.
#pragma once

#include <string_view>

#include "slots/settings/knob_reader.h"
#include "slots/settings/settings.h"

namespace startd::config {

// Shows `review` the reader once it has read every knob, also if one was bad.
Result<Settings> compile(Config config, const std::function<void(const KnobReader&)>& review);

// Everything but Settings::config.
Settings read_settings(KnobReader& reader);

void read_slot_types(KnobReader& reader, Settings& settings);
void read_resources(KnobReader& reader, Settings& settings);
// Fills any_slot, and tries every override.
void read_slot_settings(KnobReader& reader, Settings& settings);
void read_cron_jobs(KnobReader& reader, Settings& settings);
void read_master(KnobReader& reader, Settings& settings);
// Fills of_starters.
void read_starter_settings(KnobReader& reader, Settings& settings);
// Nothing if the name has no value, or one that is no expression.
std::optional<NamedExpr> read_attribute(KnobReader& reader, const std::string& name,
                                        const std::optional<Setting>& setting);
void read_access(KnobReader& reader, SecuritySettings& security);

inline constexpr std::string_view kAccessLevels = "READ WRITE ADMINISTRATOR DAEMON NEGOTIATOR CONFIG CLIENT";
inline constexpr std::string_view kIdtokensSpellings = "TOKEN TOKENS IDTOKEN IDTOKENS";

// SEC_<level>_<feature>, or what it falls back on.
std::optional<Setting> security_setting(KnobReader& reader, std::string_view level, std::string_view feature);
// Whether a list of methods has one of the spellings.
bool lists_method(std::string_view methods, std::string_view spellings);

}  // namespace startd::config
