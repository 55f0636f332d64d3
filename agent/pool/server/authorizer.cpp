#include "agent/pool/server/authorizer.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "probes/base/log.h"
#include "probes/base/user_name.h"
#include "slots/classad/evaluate.h"

namespace startd::pool {
namespace {

constexpr long kMaxStrangerLookups = 32;
constexpr long kMaxInvitedLookups = 512;
constexpr long kMaxErrands = 64;
constexpr std::size_t kMaxKnownHosts = 1024;
constexpr std::chrono::seconds kHostNameLifetime{60};

constexpr std::array kLevelsAboveRead{Level::write, Level::negotiator, Level::administrator, Level::daemon,
                                      Level::config};

Result<uid_t> owner_of_proof_folder(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0)
    return fail("the peer's folder is not where this process can see it");
  if (!S_ISDIR(status.st_mode) || (status.st_mode & 07777) != 0700 || status.st_nlink > 2) {
    return fail("the peer's folder is not a new one of mode 0700");
  }
  return status.st_uid;
}

void apply_fs_lines(const wire::IdentityMap& map, const std::string& domain, Principal& principal) {
  const std::string& known_as = principal.alias.empty() ? principal.user : principal.alias;
  if (known_as == kAnonymousUser) return;
  const std::optional<std::string> mapped =
      map.user_for("FS", known_as.substr(0, known_as.rfind('@')), domain);
  if (!mapped || *mapped == known_as) return;
  principal.user = *mapped;
  principal.alias.clear();
}

}  // namespace

Result<> Authorizer::configure(const SecurityOptions& options) {
  policy_ = TRY(AccessPolicy::parse(options.access));
  options_ = options;
  known_hosts_.clear();
  ++configurations_;
  return {};
}

wire::Offer Authorizer::offer(Level level, const wire::IpPort& own_end, const wire::Ip& peer) const {
  wire::Offer offer{.authentication_required =
                        level == Level::read ? options_.read_needs_authentication : level != Level::anyone,
                    .methods = methods_for(level),
                    .keyring = keyring_,
                    .trust_domain = options_.trust_domain,
                    .now = std::time(nullptr),
                    .fs_folder = options_.fs_folder,
                    .own_endpoint = own_end.endpoint()};
  offer.uid_domain = options_.uid_domain;
  if (options_.revocation) {
    // As in HTCondor, anything but false revokes.
    offer.is_revoked = [rule = *options_.revocation](const wire::TokenBody& token) {
      return classad::evaluate(rule, &token.claims).boolean().value_or(true);
    };
  }
  // A remote peer could only have had someone else on this host make the folder.
  if (is_same_host(own_end.ip, peer)) offer.owner_of_folder = owner_of_proof_folder;
  return offer;
}

std::vector<std::int64_t> Authorizer::methods_for(Level level) const {
  const AccessOptions& access = options_.access;
  switch (level) {
    case Level::write: return wire::parse_methods(access.write.methods);
    case Level::negotiator: return wire::parse_methods(access.negotiator.methods);
    case Level::administrator: return wire::parse_methods(access.administrator.methods);
    case Level::daemon: return wire::parse_methods(access.daemon.methods);
    case Level::config: return wire::parse_methods(access.config.methods);
    default: return wire::parse_methods(access.read.methods);
  }
}

Result<> Authorizer::run_errand(wire::Errand errand, loop::Background& lookup, loop::Callback done) {
  if (errands_.use_count() > kMaxErrands)
    return fail("{} tickets and tokens are being checked already", kMaxErrands);
  lookup = loop::Background(
      loop_, [run = std::move(errand), running = errands_] { run(); }, std::move(done));
  return {};
}

void Authorizer::rule(Level level, Principal principal, std::optional<uid_t> uid, loop::Background& lookup,
                      Done done) {
  if (uid) return look_up(level, std::move(principal), uid, lookup, std::move(done));
  const auto known = known_hosts_.find({principal.ip, principal.user});
  if (!principal.hosts && known != known_hosts_.end() && known->second.expires > loop::Clock::now()) {
    principal.hosts = known->second.patterns;
  }
  const AccessPolicy::Decision decision = policy_.decide(level, principal);
  const auto is_open = [&](Level other) {
    return policy_.decide(other, principal) == AccessPolicy::Decision::depends_on_host_names;
  };
  const bool asks_all = principal.is_asked_about_all_levels && principal.user != kAnonymousUser;
  if (is_open(level) || (asks_all && std::ranges::any_of(kLevelsAboveRead, is_open))) {
    return look_up(level, std::move(principal), std::nullopt, lookup, std::move(done));
  }
  done({std::move(principal), decision == AccessPolicy::Decision::granted});
}

std::vector<Level> Authorizer::levels_of(const Principal& principal) const {
  std::vector<Level> levels;
  if (!principal.is_asked_about_all_levels || principal.user == kAnonymousUser) return levels;
  for (const Level level : kLevelsAboveRead) {
    // Of the invited, only the holder of a capability gets here, and that stands for no more.
    if (principal.is_invited && level != Level::administrator && level != Level::write) continue;
    if (principal.method != wire::kNoMethod && std::ranges::count(methods_for(level), principal.method) == 0)
      continue;
    if (policy_.decide(level, principal) == AccessPolicy::Decision::granted) levels.push_back(level);
  }
  return levels;
}

// Finds the account if there is a uid, and otherwise the host's names; then rules again.
void Authorizer::look_up(Level level, Principal principal, std::optional<uid_t> uid, loop::Background& lookup,
                         Done done) {
  const auto& running = principal.is_invited ? invited_lookups_ : stranger_lookups_;
  if (running.use_count() > (principal.is_invited ? kMaxInvitedLookups : kMaxStrangerLookups)) {
    log::debug("too many look-ups are waiting to name {}", principal.ip.text());
    return done({std::move(principal), false});
  }
  // HTCondor's tools, run by root, authenticate as the condor account.
  if (uid && (uid == 0U || uid == options_.condor_uid)) principal.alias = "condor@" + options_.uid_domain;

  auto find_names = [principal, uid, running, keyring = keyring_, domain = options_.uid_domain,
                     patterns = policy_.host_patterns()]() mutable {
    if (!uid) {
      principal.hosts = AccessPolicy::match_hosts(patterns, principal);
    } else if (const std::optional<std::string> account = user_name(*uid)) {
      principal.user = *account + "@" + domain;
    } else if (!principal.alias.empty()) {
      principal.user = principal.alias;
    }
    if (uid && keyring) apply_fs_lines(keyring->map, domain, principal);
    return principal;
  };
  auto rule_again = [this, level, &lookup, report = std::move(done),
                     asked_in = configurations_](Principal named) {
    if (asked_in != configurations_) named.hosts.reset();
    if (named.hosts) {
      if (known_hosts_.size() >= kMaxKnownHosts) known_hosts_.clear();
      known_hosts_[{named.ip, named.user}] = {*named.hosts, loop::Clock::now() + kHostNameLifetime};
    }
    rule(level, std::move(named), std::nullopt, lookup, report);
  };
  lookup = loop::in_background(loop_, std::move(find_names), std::move(rule_again));
}

}  // namespace startd::pool
