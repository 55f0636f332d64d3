// transfer_common_input: the daemon's activation_common_input.cpp and DataClaim carry it out.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

struct CommonInputSettings {
  bool is_forbidden = false;
};

constexpr config::Knob kCommonInputKnobs[] = {
    {"FORBID_COMMON_FILE_TRANSFER",
     {config::KnobType::Syntax::boolean},
     "false",
     config::added_field<CommonInputSettings, &CommonInputSettings::is_forbidden>,
     "True: the access point sends the files of `transfer_common_input` with each job."},
};

Support probe_common_input(const FeatureHost& host) {
  Support support;
  if (!host.node.settings.added.get<CommonInputSettings>().is_forbidden)
    support.attributes.set("HasCommonFilesTransfer", 2);
  return support;
}

}  // namespace

Feature common_input() { return {"common input", probe_common_input, kCommonInputKnobs}; }

}  // namespace startd::job::features
