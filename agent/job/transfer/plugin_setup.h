// From the knobs to the question of which transfer plugins this node has.
#pragma once

#include "agent/job/transfer/plugins.h"
#include "slots/settings/settings.h"

namespace startd::job {

enum class TestUrls { fetched, ignored };

// None unless ENABLE_URL_TRANSFERS. Blocks, as discover_plugins() does.
Plugins find_plugins(const config::Settings& settings, TestUrls tests);

}  // namespace startd::job
