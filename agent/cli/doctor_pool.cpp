#include <unistd.h>

#include <ctime>

#include "agent/cli/doctor_checks.h"
#include "agent/cli/text_table.h"
#include "agent/daemon/pool_options.h"
#include "agent/pool/auth/token.h"
#include "agent/pool/daemon_core.h"
#include "agent/pool/server/listener.h"
#include "agent/root/keeper/secrets.h"
#include "probes/base/log.h"
#include "probes/host/privileges.h"

namespace startd::cli {
namespace {

constexpr std::chrono::seconds kCollectorPatience{10};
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
  if (has_one || !credentials.tls_files.empty() ||
      (settings.use_password && !credentials.password_files.empty()))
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
    for (const std::string& collector : options.collectors) {
      if (isatty(STDERR_FILENO) != 0)
        log::info("asking {}, for up to {} seconds", collector, kCollectorPatience.count());
      const pool::LinkStatus link =
          pool::probe_collector(options, collector, credentials, kCollectorPatience);
      out.push_back(link_diagnosis(
          {"collector", collector, link.state == pool::LinkStatus::State::connected, link.message}));
    }
  }
  if (!running) return;
  for (const daemon::LinkReport& link : running->links) {
    if (!can_probe || link.role != "collector") out.push_back(link_diagnosis(link));
  }
}

}  // namespace startd::cli
