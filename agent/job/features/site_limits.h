// What the features share with which a site confines jobs: disk_limits.cpp and job_network.cpp.
#pragma once

#include <string>
#include <vector>

#include "agent/job/features/feature.h"

namespace startd::job::features {

// A knob that may be an expression, in which MY is the slot and TARGET the job. Only false exempts a job.
class SiteSwitch {
 public:
  explicit SiteSwitch(const config::OptionalExpr& knob);

  bool is_off() const { return exempts_ == classad::Expr(true); }
  bool is_on_for_all() const { return exempts_ == classad::Expr(false); }
  bool applies_to(const classad::Ad& job, const classad::Ad& slot) const;
  // For a clause.
  std::string exempts() const { return "(" + exempts_.to_string() + ")"; }
  // If it is not off, and there is a `lack`.
  void report_lack(const config::Settings& settings, std::string_view name, const std::string& lack,
                   std::vector<config::Finding>& findings) const;

 private:
  classad::Expr exempts_;
};

// NO_JOB_NETWORKING
SiteSwitch network_switch(const config::Settings& settings);

// The knobs that turn jobs away, because this host cannot do what they say.
std::vector<config::Finding> unmet_disk_limits(const config::Settings& settings, const Privileges& keeper);
std::vector<config::Finding> unmet_network_limits(const config::Settings& settings, const Privileges& keeper);

}  // namespace startd::job::features
