// STARTER_RLIMIT_AS.
#include "agent/job/features/feature.h"

namespace startd::job::features {
namespace {

struct AddressSpaceSettings {
  config::OptionalExpr mib;  // MY is the slot, TARGET the job
};

constexpr config::Knob kAddressSpaceKnobs[] = {
    {"STARTER_RLIMIT_AS",
     {config::KnobType::Syntax::expression},
     "",
     config::added_field<AddressSpaceSettings, &AddressSpaceSettings::mib>,
     "MiB of address space for each process of a job. `TARGET` is the job."},
};

Support probe_address_space(const FeatureHost& host) {
  if (!host.node.settings.added.get<AddressSpaceSettings>().mib) return {};
  return {[limit = *host.node.settings.added.get<AddressSpaceSettings>().mib](const JobFacts& facts,
                                                                              JobPlan& plan) -> Result<> {
    const std::int64_t mib = classad::evaluate(limit, &facts.slot, &facts.job).integer().value_or(0);
    if (mib > 0 && mib < INT64_MAX / kMiB) plan.spec.address_space_bytes = mib * kMiB;
    return {};
  }};
}

}  // namespace

Feature address_space() { return {"a limit on address space", probe_address_space, kAddressSpaceKnobs}; }

}  // namespace startd::job::features
