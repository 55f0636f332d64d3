// Chirp: running/chirp.h has the protocol, and the daemon serves it.
#include "agent/job/running/chirp.h"

#include "agent/job/features/feature.h"
#include "agent/job/names.h"

namespace startd::job::features {
namespace {

using ChirpSettings = job::chirp::Settings;

constexpr config::Knob kChirpKnobs[] = {
    {"ENABLE_CHIRP",
     {config::KnobType::Syntax::boolean},
     "true",
     config::added_field<ChirpSettings, &ChirpSettings::enabled>,
     "Whether jobs may use Chirp at all."},
    {"ENABLE_CHIRP_IO",
     {config::KnobType::Syntax::boolean},
     "true",
     config::added_field<ChirpSettings, &ChirpSettings::files>,
     "Whether they may ask for `want_io_proxy`."},
    {"ENABLE_CHIRP_UPDATES",
     {config::KnobType::Syntax::boolean},
     "true",
     config::added_field<ChirpSettings, &ChirpSettings::updates>,
     "Whether they may reach their ad and user log."},
    {"ENABLE_CHIRP_DELAYED",
     {config::KnobType::Syntax::boolean},
     "true",
     config::added_field<ChirpSettings, &ChirpSettings::delayed>,
     "Whether they may set delayed attributes."},
    {"CHIRP_DELAYED_UPDATE_PREFIX",
     {config::KnobType::Syntax::list},
     "Chirp*",
     config::added_field<ChirpSettings, &ChirpSettings::delayed_patterns>,
     "The names that those may have."},
    {"CHIRP_DELAYED_UPDATE_MAX_ATTRS",
     {config::KnobType::Syntax::integer},
     "100",
     config::added_field<ChirpSettings, &ChirpSettings::most_delayed>,
     "How many of them one job may set."},
};

Support probe_chirp(const FeatureHost& host) {
  const ChirpSettings& site = host.node.settings.added.get<ChirpSettings>();
  Support support{[site](const JobFacts& facts, JobPlan& plan) -> Result<> {
    if (job::chirp::Rights::of(facts.job, site).any())
      plan.environment["_CONDOR_CHIRP_CONFIG"] = join_path(facts.site.sandbox, kChirpFile);
    return {};
  }};
  if (site.enabled && site.files) support.attributes.set("HasIOProxy", true);
  return support;
}

}  // namespace

Feature chirp() { return {"chirp", probe_chirp, kChirpKnobs}; }

}  // namespace startd::job::features
