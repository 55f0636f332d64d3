#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "agent/cli/doctor_checks.h"
#include "agent/cli/text_table.h"
#include "agent/daemon/pool_options.h"
#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/auth/token.h"
#include "agent/pool/daemon_core.h"
#include "agent/pool/server/listener.h"
#include "agent/root/keeper/secrets.h"
#include "agent/root/keeper/service_account.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"

namespace startd::cli {
namespace {

constexpr std::chrono::seconds kCollectorPatience{10};
constexpr uid_t kNobodyId = 65534;
constexpr int kHtcondorPort = 9618;
constexpr const char* kHtcondorStartsAtBoot = "/etc/systemd/system/multi-user.target.wants/condor.service";
constexpr std::int64_t kTokenNoticeSeconds = std::int64_t{7} * 24 * 3600;

std::string token_remedy(const config::SecuritySettings& settings) {
  return fmt::format(
      "On the central manager run 'condor_token_create -identity condor@<TRUST_DOMAIN>', and put its output "
      "in a file of mode 600 in {}.",
      settings.token_folder);
}

// What the daemon would log about the files becomes findings.
pool::Credentials read_credentials(const config::SecuritySettings& settings, Diagnoses& out) {
  log::set_sink([&](log::Level, std::string_view line) {
    out.push_back({Diagnosis::Verdict::warning, "token", std::string(line)});
  });
  ChannelMessage files;
  root::attach_secrets(settings, files);
  pool::Credentials credentials = daemon::read_secrets(files);
  log::set_sink({});
  return credentials;
}

// `line` is a secret, so nothing quotes it. False if it cannot be used.
bool examine_token(const std::string& file, std::string_view line, const std::string& remedy,
                   Diagnoses& out) {
  const Result<wire::Token> parsed = wire::parse_token_line(line, file);
  if (!parsed) {
    out.push_back(
        {Diagnosis::Verdict::warning, "token", file + " has a line that is no token", "Remove it."});
    return false;
  }
  const wire::TokenBody* token = &parsed->body;
  Diagnosis result{.subject = "token",
                   .finding = fmt::format("{}: {}, issued by {}", file, token->subject, token->issuer)};
  const double left =
      static_cast<double>(token->expires.value_or(INT64_MAX)) - static_cast<double>(std::time(nullptr));
  if (left < kTokenNoticeSeconds) {
    result.verdict = Diagnosis::Verdict::warning;
    result.finding += left > 0 ? ", expires in " + short_duration(left) : ", has expired";
    result.remedy = remedy;
  }
  out.push_back(std::move(result));
  return left > 0;
}

void examine_tokens(const config::SecuritySettings& settings, const pool::Credentials& credentials,
                    Diagnoses& out) {
  bool has_one = false;
  for (const pool::SecretFile& file : credentials.token_files) {
    for (const std::string& line : split(file.content, "\n")) {
      if (!line.starts_with('#') && examine_token(file.name, line, token_remedy(settings), out))
        has_one = true;
    }
  }
  const auto serves_to_join = [](const pool::SecretFile& file) {
    return file.name == "AUTH_SSL_CLIENT_CERTFILE" || file.name == "SCITOKENS_FILE" ||
           file.name == "KERBEROS_SERVER_KEYTAB";
  };
  const bool uses_tokens =
      std::ranges::count(wire::parse_methods(settings.client.methods), wire::kTokenMethod) > 0;
  if (has_one || !uses_tokens || std::ranges::any_of(credentials.tls_files, serves_to_join) ||
      !credentials.password_files.empty())
    return;
  if (credentials.signing_keys.empty()) {
    out.push_back({Diagnosis::Verdict::fault, "token", "there is no usable token in " + settings.token_folder,
                   token_remedy(settings)});
  } else {
    out.push_back({.subject = "token",
                   .finding = "signed as needed with the key " + credentials.signing_keys.front().name});
  }
}

Diagnosis examine_port(const pool::NetworkOptions& network, const RunningDaemon& running) {
  if (running && !running->slots.empty()) {
    if (const auto address = running->slots.front().string("MyAddress"))
      return {.subject = "port",
              .finding = "the daemon listens at " + address->substr(1, address->find_first_of("?>") - 1)};
  }
  loop::EventLoop loop;
  const auto listener = pool::Listener::open(loop, network, {});
  if (!listener) return {Diagnosis::Verdict::fault, "port", listener.error().message};
  return {.subject = "port",
          .finding = network.port == 0 ? "any that is free" : fmt::format("{} is free", network.port)};
}

Diagnosis link_diagnosis(const daemon::LinkReport& link) {
  return {link.connected ? Diagnosis::Verdict::ok : Diagnosis::Verdict::fault, link.role,
          fmt::format("{}: {}", link.peer, link.message)};
}

Fields ask_collector(const pool::PoolOptions& options, const std::string& collector,
                     const pool::Credentials& credentials) {
  Fields report;
  log::set_sink([&](log::Level, std::string_view line) { report.add("warning", std::string(line)); });
  const pool::LinkStatus link = pool::probe_collector(options, collector, credentials, kCollectorPatience);
  log::set_sink({});
  report.add_flag("connected", link.state == pool::LinkStatus::State::connected).add("message", link.message);
  return report;
}

// In a process of the daemon's account: root reads nothing from the network, and can read files that the
// daemon cannot.
Result<Fields> ask_collector_as(const root::ServiceAccount& account, const pool::PoolOptions& options,
                                const std::string& collector, const pool::Credentials& credentials) {
  auto [own_end, childs_end] = TRY(make_socket_pair());
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a process to ask it");
  if (child == 0) {
    const Result<> dropped = root::become(account);
    Fields report;
    if (dropped) {
      report = ask_collector(options, collector, credentials);
    } else {
      report.add("message", dropped.error().message);
    }
    _exit(Channel(std::move(childs_end)).send_blocking(report) ? 0 : 1);
  }
  childs_end.reset();
  Result<ChannelMessage> answer = Channel(std::move(own_end)).receive_blocking();
  waitpid(child, nullptr, 0);
  return TRY(std::move(answer)).fields;
}

void examine_collector(const root::ServiceAccount& account, const pool::PoolOptions& options,
                       const std::string& collector, const pool::Credentials& credentials, Diagnoses& out) {
  if (isatty(STDERR_FILENO) != 0)
    log::info("asking {}, for up to {} seconds", collector, kCollectorPatience.count());
  const Result<Fields> report = ask_collector_as(account, options, collector, credentials);
  if (!report) return out.push_back(link_diagnosis({"collector", collector, false, report.error().message}));
  for (const std::string& warning : report->list("warning")) {
    // examine_tokens() has named those.
    if (warning.find(": not a token: ") != std::string::npos) continue;
    if (std::ranges::find(out, warning, &Diagnosis::finding) == out.end())
      out.push_back({Diagnosis::Verdict::warning, "credential", warning});
  }
  out.push_back(link_diagnosis({"collector", collector, report->flag("connected"), report->text("message")}));
}

}  // namespace

void examine_pool(const config::Settings& settings, const RunningDaemon& running, Diagnoses& out) {
  if (settings.pool.collectors.empty()) {
    out.push_back({Diagnosis::Verdict::warning, "pool", "none, so this node runs only local jobs",
                   "To join one, set CONDOR_HOST to its central manager."});
    return;
  }
  if (running && running->links.empty()) {
    out.push_back({Diagnosis::Verdict::fault, "pool", "the daemon was started without a pool",
                   "Run 'systemctl restart startd-agent', or send it SIGTERM and start it again. Its jobs "
                   "keep running."});
  }
  const pool::PoolOptions options = daemon::pool_options(settings, privileges().uid);
  out.push_back(examine_port(options.network, running));
  if (options.network.port == kHtcondorPort && access(kHtcondorStartsAtBoot, F_OK) == 0) {
    out.push_back({Diagnosis::Verdict::warning, "port",
                   fmt::format("HTCondor starts at boot, and by default wants port {} too", kHtcondorPort),
                   "Run 'systemctl disable --now condor', or set SHARED_PORT_PORT to another port."});
  }
  // Only the daemon's own user can read its tokens.
  const bool can_probe = !running || privileges().switches_users;
  if (can_probe) {
    const pool::Credentials credentials = read_credentials(settings.security, out);
    examine_tokens(settings.security, credentials, out);
    // examine_host() reports a missing account.
    const root::ServiceAccount account =
        root::find_service_account(settings).value_or({kNobodyId, kNobodyId});
    for (const std::string& collector : options.collectors)
      examine_collector(account, options, collector, credentials, out);
  }
  if (!running) return;
  for (const daemon::LinkReport& link : running->links) {
    if (!can_probe || link.role != "collector") out.push_back(link_diagnosis(link));
  }
}

}  // namespace startd::cli
