#pragma once

#include "slots/settings/settings.h"

namespace startd::job::features {

// A wrapper changes who is to blame for a failed start, and may leave word that it refused the job.
bool has_wrapper(const config::Settings& settings);

}  // namespace startd::job::features
