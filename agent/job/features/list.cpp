#include "agent/job/features/list.h"

#include <algorithm>

#include "slots/ads/requirements.h"

namespace startd::job {

// In the order of their steps. Each is a function of that name, in the file of that name.
#define STARTD_FEATURES(FEATURE) \
  FEATURE(site_restrictions)     \
  FEATURE(container_runtimes)    \
  FEATURE(site_containers)       \
  FEATURE(own_plugins)           \
  FEATURE(common_input)          \
  FEATURE(scripts)               \
  FEATURE(site_environment)      \
  FEATURE(credentials)           \
  FEATURE(kerberos_tickets)      \
  FEATURE(thread_variables)      \
  FEATURE(cpu_view)              \
  FEATURE(gpus)                  \
  FEATURE(private_tmp)           \
  FEATURE(limits)                \
  FEATURE(address_space)         \
  FEATURE(primary_group)         \
  FEATURE(chirp)                 \
  FEATURE(checkpoints)           \
  FEATURE(deferral)              \
  FEATURE(job_hooks)             \
  FEATURE(manifest)              \
  FEATURE(containers)            \
  FEATURE(visits)                \
  FEATURE(allowed_logins)        \
  FEATURE(disk_limits)           \
  FEATURE(encryption)            \
  FEATURE(shown_volumes)         \
  FEATURE(job_network)           \
  FEATURE(needed_network)        \
  FEATURE(wrapper)

#define DECLARE(name) Feature name();
namespace features {
STARTD_FEATURES(DECLARE)
std::vector<Feature> unsupported();
}  // namespace features
#undef DECLARE

namespace {

std::vector<Feature> all_features() {
  std::vector<Feature> all = features::unsupported();
#define ADD(name) all.push_back(features::name());
  STARTD_FEATURES(ADD)
#undef ADD
  return all;
}

classad::Expr clause_of(std::string_view text) {
  return classad::parse_expr(text).value_or(classad::Expr(false));
}

void merge_attributes_of_type(classad::Ad& all, const classad::Ad& of_type, int type_id) {
  classad::Ad either = all;
  either.update(of_type);
  for (const auto& [name, unused] : either) {
    const auto text_in = [&attribute = name](const classad::Ad& ad) {
      return ad.contains(attribute) ? ad.find(attribute)->to_string() : "undefined";
    };
    if (text_in(all) != text_in(of_type))
      (void)all.set_parsed(
          name, fmt::format("MY.SlotTypeID =?= {} ? ({}) : ({})", type_id, text_in(of_type), text_in(all)));
  }
}

}  // namespace

void declare_feature_knobs() {
  std::vector<config::Knob> knobs;
  for (const Feature& feature : all_features())
    knobs.insert(knobs.end(), feature.knobs.begin(), feature.knobs.end());
  config::add_knobs(std::move(knobs));
}

Features::Features(const FeatureHost& host) {
  std::vector<classad::Expr> clauses;
  for (const Feature& feature : all_features()) {
    Support support = feature.probe != nullptr ? feature.probe(host) : Support{.is_missing = true};
    if (support.is_missing) {
      clauses.push_back(clause_of(support.not_needed.empty() ? feature.not_needed : support.not_needed));
      refusals_.push_back({feature.name, clauses.back()});
      continue;
    }
    attributes_.update(support.attributes);
    if (support.step) steps_.push_back(std::move(support.step));
  }
  for (const auto& [type_id, settings] : host.node.settings.of_starters) {
    node::Node seen = host.node;
    seen.settings = *settings;
    Features own({seen, host.keeper});
    for (const auto& [feature, unless] : own.refusals_) {
      if (std::ranges::count(clauses, unless) > 0) continue;
      clauses.push_back(
          clause_of(fmt::format("(MY.SlotTypeID =!= {} || ({}))", type_id, unless.to_string())));
      refusals_.push_back({feature, clauses.back()});
    }
    merge_attributes_of_type(attributes_, own.attributes_, type_id);
    steps_of_type_[type_id] = std::move(own.steps_);
  }
  attributes_.set(slots::kSupportsJobAttribute, classad::Expr::all_of(clauses));
}

Result<JobPlan> Features::plan(const JobFacts& facts) const {
  for (const auto& [feature, unless] : refusals_) {
    if (!classad::evaluate(unless, &facts.slot, &facts.job).is_true())
      return Error{fmt::format("this node does not support {}", feature), ENOTSUP};
  }
  return plan_for_trial(facts);
}

Result<JobPlan> Features::plan_for_trial(const JobFacts& facts) const {
  JobPlan plan = TRY(basic_plan(facts));
  const auto own = steps_of_type_.find(facts.allocation.type_id);
  for (const PlanStep& step : own != steps_of_type_.end() ? own->second : steps_) TRY(step(facts, plan));
  return plan;
}

std::string_view feature_behind(const std::string& clause) {
  for (const Feature& feature : all_features()) {
    if (feature.not_needed.empty()) continue;
    for (const classad::Expr& part : clause_of(feature.not_needed).clauses()) {
      if (part.to_string() == clause) return feature.name;
    }
  }
  return {};
}

}  // namespace startd::job
