// JOB_EXECUTION_TRANSFORM_*: the site's changes to a job's ad, made before the job starts.
//
// Statements: REQUIREMENTS, SET, DEFAULT, EVALSET, EVALMACRO, COPY, RENAME and DELETE of single attributes,
// `name = text`, and if, elif, else and endif. `$(MY.name)` is an attribute of the job.
#pragma once

#include <vector>

#include "slots/classad/ad.h"
#include "slots/settings/knob_reader.h"

namespace startd::config {

// A transform with any other statement may be one that restricts jobs, so it turns all of them away.
std::vector<UnmetRestriction> find_unmet_transforms(KnobReader& reader);

// A failure names the transform, and may leave the ad half changed.
Result<> apply_transforms(const Config& config, classad::Ad& job);

}  // namespace startd::config
