#include "agent/job/features/site_limits.h"

#include "agent/job/features/container_plan.h"

namespace startd::job::features {
namespace {

classad::Expr exemption_from(const config::OptionalExpr& knob) {
  if (!knob) return classad::Expr(true);
  const classad::Expr condition = as_condition(knob);
  const std::string text = condition.to_string();
  classad::Expr exempts = classad::parse_expr(fmt::format("ifThenElse({}, false, true) =?= true", text))
                              .value_or(classad::Expr(false));
  // A function such as eval() can read the job without naming any of it.
  if (!condition.references().empty() || text.find('(') != std::string::npos) return exempts;
  return classad::Expr(classad::evaluate(exempts, nullptr).is_true());
}

}  // namespace

SiteSwitch::SiteSwitch(const config::OptionalExpr& knob) : exempts_(exemption_from(knob)) {}

bool SiteSwitch::applies_to(const classad::Ad& job, const classad::Ad& slot) const {
  return !classad::evaluate(exempts_, &slot, &job).is_true();
}

void SiteSwitch::report_lack(const config::Settings& settings, std::string_view name, const std::string& lack,
                             std::vector<config::Finding>& findings) const {
  if (is_off() || lack.empty()) return;
  findings.push_back({config::Finding::Severity::warning, config::Finding::Kind::turns_away,
                      settings.origin_of(name),
                      fmt::format("{} cannot be honoured, since {}; {}", name, lack,
                                  is_on_for_all() ? "no job will start here"
                                                  : "the jobs that it applies to will not start here")});
}

}  // namespace startd::job::features
