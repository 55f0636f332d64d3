// Reviews a configuration as a migration tool would: what is wrong, misspelt, outdated or not honoured.
//
// Other daemons' knobs, and the site's own macros that are referenced or published, raise nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "probes/base/result.h"
#include "slots/settings/settings.h"

namespace startd::config {

// Every finding, with each bad value that compile() would stop at, in the order of the files.
std::vector<Finding> check(const Config& config);

// The part that any command should mention: `warning :` lines, likely typos, old names, and the attributes
// and cron jobs that compile() leaves out.
std::vector<Finding> startup_warnings(const Config& config);

// compile(), with the startup_warnings() that it meets on its way, so the knobs are read once for both.
Result<Settings> compile_with_warnings(Config config, std::vector<Finding>& warnings);

// "; did you mean X?" for a name that is nearly a knob, or nothing.
std::string spelling_hint(const Config& config, std::string_view name);

// By file, in the order they were read, and by line. Drops repeats.
void sort_findings(const Config& config, std::vector<Finding>& findings);

// Fails, naming each one, if a security or isolation setting cannot be honoured.
Result<> require_safe_to_serve(const Config& config);

}  // namespace startd::config
