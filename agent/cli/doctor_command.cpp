// `agent doctor`: whether this host can serve, and how to mend what is wrong.
#include <algorithm>
#include <array>
#include <memory>

#include "agent/cli/command.h"
#include "agent/cli/cpu_map.h"
#include "agent/cli/doctor_checks.h"
#include "agent/cli/notices.h"
#include "agent/node/node.h"
#include "agent/root/keeper/folders.h"
#include "slots/classad/ad_text.h"
#include "slots/settings/check.h"
#include "slots/settings/site_maps.h"

namespace startd::cli {
namespace {

constexpr int kDiagnosisIndent = 19;

// As `agent serve` would have them for this user.
Result<config::Settings> settings_to_serve(node::NodeSource source, const probes::Machine& machine) {
  const config::Settings plain = TRY(config::compile(TRY(node::load_config(source, machine))));
  for (std::string& setting : root::personal_folder_settings(plain))
    source.overrides.push_back(std::move(setting));
  return config::compile(TRY(node::load_config(source, machine)));
}

Result<> could_serve(const probes::Machine& machine, const config::Settings& settings) {
  TRY(config::require_safe_to_serve(*settings.config));
  for (const config::UnmetRestriction& unmet : settings.jobs.unmet) {
    if (unmet.exempts == classad::Expr(false))
      return fail("{} is not honoured, so no job will start here", unmet.knob);
  }
  TRY(node::make_node(machine, settings, TRY(node::take_inventory(machine, settings))));
  return {};
}

Diagnosis examine_configuration(const probes::Machine& machine, const Result<config::Settings>& settings) {
  const std::string remedy = "'agent config --check' lists each problem with its file and line.";
  if (const Result<> usable = settings ? could_serve(machine, *settings) : settings.error(); !usable)
    return {Diagnosis::Verdict::fault, "config", usable.error().message, remedy};
  const auto is_doubt = [](const config::Finding& each) {
    return each.severity != config::Finding::Severity::note;
  };
  const auto doubts = std::ranges::count_if(config::check(*settings->config), is_doubt) +
                      std::ssize(config::read_site_maps(*settings->config).findings);
  if (doubts > 0)
    return {Diagnosis::Verdict::warning, "config", count_of(doubts, "doubtful setting"), remedy};
  return {.subject = "config", .finding = "no problems"};
}

RunningDaemon examine_daemon(const node::NodeSource& source, Diagnoses& out) {
  Result<Channel> channel = daemon::require_daemon(source);
  if (!channel) {
    out.push_back({Diagnosis::Verdict::warning, "daemon", "not running",
                   "Start it with 'systemctl start startd-agent', or in the foreground with 'agent serve'."});
    return std::nullopt;
  }
  Result<daemon::DaemonStatus> status = daemon::ask_status(*channel, false);
  if (!status) {
    out.push_back({Diagnosis::Verdict::fault, "daemon", status.error().message,
                   "Kill 'agent serve' and start it again; its jobs keep running."});
    return std::nullopt;
  }
  const std::vector<Notice> notices = node_notices(*status);
  if (notices.empty()) out.push_back({.subject = "daemon", .finding = "running"});
  for (const Notice& notice : notices) {
    if (notice.kind == Notice::Kind::fault) {
      out.push_back(
          {Diagnosis::Verdict::fault, "daemon", "closed by a fault: " + notice.text, notice.remedy});
    } else {
      out.push_back({Diagnosis::Verdict::warning, "daemon",
                     fmt::format("{}: {}", notice.heading, notice.text), notice.remedy});
    }
  }
  return *std::move(status);
}

Result<Diagnoses> examine_all(const node::NodeSource& source) {
  const probes::Machine machine = TRY(node::probe(source));
  const Result<config::Settings> settings = settings_to_serve(source, machine);
  Diagnoses found = {examine_configuration(machine, settings)};
  if (!settings) return found;
  const RunningDaemon running = examine_daemon(source, found);
  if (const classad::Expr& start = settings->any_slot.policy.start;
      !running && start.is_literal() && !start.literal()->is_true()) {
    found.push_back({Diagnosis::Verdict::warning, "config", "START is false for every job",
                     "'agent config --verbose START' shows where it is set."});
  }
  examine_host(*settings, running, found);
  examine_pool(*settings, running, found);
  return found;
}

// No line is broken, so that a command in it can be copied.
void print_diagnosis(const Diagnosis& diagnosis, bool colour) {
  constexpr std::array<std::string_view, 3> kWords = {"ok  ", "warn", "FAIL"};
  constexpr std::array<int, 3> kColours = {32, 33, 31};
  const auto verdict = static_cast<std::size_t>(diagnosis.verdict);
  const std::string word = colour ? fmt::format("\033[{}m{}\033[0m", kColours.at(verdict), kWords.at(verdict))
                                  : std::string(kWords.at(verdict));
  std::string prefix = fmt::format("{}  {:13}", word, diagnosis.subject);
  for (const std::string& line : split(diagnosis.finding + "\n" + diagnosis.remedy, "\n"))
    fmt::print("{}{}\n", std::exchange(prefix, std::string(kDiagnosisIndent, ' ')), printable(line));
}

classad::Ad diagnosis_ad(const Diagnosis& diagnosis) {
  constexpr std::array<std::string_view, 3> kWords = {"ok", "warning", "fault"};
  classad::Ad ad;
  ad.set("Verdict", kWords.at(static_cast<std::size_t>(diagnosis.verdict)));
  ad.set("Subject", diagnosis.subject);
  ad.set("Finding", diagnosis.finding);
  ad.set("Remedy", diagnosis.remedy);
  return ad;
}

Result<int> run_doctor(bool json, const node::NodeSource& source) {
  const Diagnoses found = TRY(examine_all(source));
  const auto faults = std::ranges::count(found, Diagnosis::Verdict::fault, &Diagnosis::verdict);
  if (json) {
    std::vector<classad::Ad> ads(found.size());
    std::ranges::transform(found, ads.begin(), diagnosis_ad);
    fmt::print("{}", classad::to_json(ads));
  } else {
    for (const Diagnosis& diagnosis : found) print_diagnosis(diagnosis, standard_output_style().colour);
    fmt::print("\n{}.\n", faults == 0 ? "No faults" : count_of(faults, "fault"));
  }
  return faults == 0 ? kExitSuccess : kExitFailure;
}

}  // namespace

Command doctor_command() {
  const auto json = std::make_shared<bool>();
  return {
      .name = "doctor",
      .summary = "Check enforcement, folders, account, token, port and collector, and say how to mend them",
      .examples = "  sudo agent doctor\n  sudo agent doctor -D CONDOR_HOST=cm.example.org\n",
      .arguments = {{"--json", json.get(), "Print an array of findings"}},
      .run = [json](const node::NodeSource& source) { return run_doctor(*json, source); }};
}

}  // namespace startd::cli
