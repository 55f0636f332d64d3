#include "agent/cli/ad_file.h"

#include <unistd.h>

#include <algorithm>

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

constexpr std::string_view kDryRunAdvice =
    "for a submit file, give the output of 'condor_submit -dry-run - FILE'";

// "RequestCpus" for "request_cpus". Nothing unless it is a submit command that decides where a job runs.
std::optional<std::string> attribute_of_submit_command(std::string_view name) {
  const std::string command = to_lower(name);
  if (command.starts_with("gpus_minimum_") || command.starts_with("gpus_maximum_")) return "RequireGPUs";
  if (!command.starts_with("request_") && !command.starts_with("require_") && command != "container_image" &&
      command != "docker_image" && command != "allowed_job_duration" && command != "allowed_execute_duration")
    return std::nullopt;
  std::string attribute;
  for (const std::string& word : split(command, "_"))
    attribute += word == "gpus" ? "GPUs" : to_upper(word[0]) + word.substr(1);
  return attribute;
}

Result<> refuse_submit_commands(const classad::Ad& job) {
  // What has been through condor_submit may have attributes of any name.
  if (job.contains("ClusterId") && job.contains("RequestCpus") && job.contains("RequestMemory")) return {};
  for (const auto& [name, expr] : job) {
    const std::optional<std::string> attribute = attribute_of_submit_command(name);
    if (attribute && !job.contains(*attribute))
      return fail("{} is a submit command, and an ad calls it {}; {}", name, *attribute, kDryRunAdvice);
  }
  return {};
}

bool is_line_of_submit_file(std::string_view line) {
  const std::vector<std::string> words = split(line, " \t=");
  return !words.empty() && (equals_nocase(words[0], "queue") || attribute_of_submit_command(words[0]));
}

Result<classad::Ad> parse_job_ad(std::string_view text) {
  Result<classad::Ad> job = classad::parse_ad(text);
  if (job) {
    TRY(refuse_submit_commands(*job));
    return job;
  }
  if (const Result<std::vector<classad::Ad>> jobs = classad::parse_ads(text); jobs && !jobs->empty()) {
    return fail("{}; give one job, as from 'condor_q -long {}.{}'", job.error().message,
                jobs->front().integer("ClusterId").value_or(1234),
                jobs->front().integer("ProcId").value_or(0));
  }
  if (std::ranges::any_of(split_lines(text), is_line_of_submit_file))
    return fail("{}; {}", job.error().message, kDryRunAdvice);
  return job;
}

Result<classad::Ad> read_ad_with(Result<classad::Ad> (*parse)(std::string_view), const std::string& path) {
  const std::string origin = path == "-" ? "standard input" : path;
  const std::string text = TRY(path == "-" ? in_context(origin, read_all(STDIN_FILENO)) : read_file(path));
  classad::Ad ad = TRY(in_context(origin, parse(text)));
  warn_of_likely_damage(ad, origin);
  return ad;
}

}  // namespace

Result<classad::Ad> read_ad_file(const std::string& path) { return read_ad_with(classad::parse_ad, path); }

Result<classad::Ad> read_job_file(const std::string& path) {
  classad::Ad job = TRY(read_ad_with(parse_job_ad, path));
  if (job.empty()) return fail("{}: there is no ad in it", path == "-" ? "standard input" : path);
  restore_expressions(job);
  complete_job_ad(job);
  return job;
}

}  // namespace startd::cli
