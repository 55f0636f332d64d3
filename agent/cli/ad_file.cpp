#include "agent/cli/ad_file.h"

#include <unistd.h>

#include "probes/base/files.h"
#include "probes/base/log.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::cli {
namespace {

void warn_of_likely_damage(const classad::Ad& ad, std::string_view origin) {
  if (ad.empty()) log::warning("{}: the ad has no attributes", origin);
  for (const auto& [name, expr] : ad) {
    const classad::Value value = expr.literal().value_or(classad::Value());
    if (value.text() && value.text()->starts_with("/Expr(")) {
      log::warning(R"({}: {} is read as a string; an expression needs its backslashes: "\/Expr(...)\/")",
                   origin, name);
    }
  }
}

// HTCondor's JSON marks an expression as "\/Expr(...)\/", and tools such as jq drop the backslashes.
void restore_expressions(classad::Ad& job) {
  constexpr std::string_view kOpening = "/Expr(";
  constexpr std::string_view kClosing = ")/";
  std::vector<classad::Attribute> restored;
  for (const auto& [name, expr] : job) {
    const std::string text = expr.literal().value_or(classad::Value()).string().value_or("");
    if (!text.starts_with(kOpening) || !text.ends_with(kClosing)) continue;
    const std::string inner = text.substr(kOpening.size(), text.size() - kOpening.size() - kClosing.size());
    restored.push_back({name, classad::parse_expr(inner, classad::Syntax::new_style).value_or(expr)});
  }
  job.update(classad::Ad(std::move(restored)));
}

// condor_submit gives every job these, and an ad written by hand may well lack them.
void complete_job_ad(classad::Ad& job) {
  const std::pair<std::string_view, classad::Expr> defaults[] = {{"RequestCpus", classad::Expr(1)},
                                                                 {"RequestMemory", classad::Expr(128)},
                                                                 {"RequestDisk", classad::Expr(1024)},
                                                                 {"Requirements", classad::Expr(true)}};
  std::vector<std::string> assumed;
  for (const auto& [name, value] : defaults) {
    if (job.contains(name)) continue;
    job.set(name, value);
    assumed.push_back(classad::to_wire_line(name, value));
  }
  if (!assumed.empty()) log::info("note: assuming {}", join(assumed, ", "));
}

}  // namespace

Result<classad::Ad> read_ad_file(const std::string& path) {
  const std::string origin = path == "-" ? "standard input" : path;
  const std::string text = TRY(path == "-" ? in_context(origin, read_all(STDIN_FILENO)) : read_file(path));
  classad::Ad ad = TRY(in_context(origin, classad::parse_ad(text)));
  warn_of_likely_damage(ad, origin);
  return ad;
}

Result<classad::Ad> read_job_file(const std::string& path) {
  classad::Ad job = TRY(read_ad_file(path));
  if (job.empty()) return fail("{}: there is no ad in it", path == "-" ? "standard input" : path);
  restore_expressions(job);
  complete_job_ad(job);
  return job;
}

}  // namespace startd::cli
