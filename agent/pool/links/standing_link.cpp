#include "agent/pool/links/standing_link.h"

#include <algorithm>
#include <ctime>

#include "agent/pool/wire/commands.h"
#include "probes/base/log.h"

namespace startd::pool {
namespace {

constexpr loop::Duration kFirstRetryPause = std::chrono::milliseconds(200);
constexpr loop::Duration kLongestRetryPause = std::chrono::seconds(10);
constexpr loop::Duration kLongestMasterDenialPause = std::chrono::minutes(30);
// A connection that ends sooner does not reset the pauses.
constexpr loop::Duration kSteadyConnection = std::chrono::seconds(10);

std::string_view level_needed_for(int command) {
  return command == wire::command::kUpdateMasterAd ? "ADVERTISE_MASTER" : "ADVERTISE_STARTD";
}

std::string_view noun_for(LinkStatus::Role role) {
  return role == LinkStatus::Role::broker ? "CCB broker" : "collector";
}

}  // namespace

LinkStatus describe_link(const PoolOptions& options, const std::string& peer, int command,
                         const Result<Dialled>& outcome) {
  using State = LinkStatus::State;
  const bool is_broker = command == wire::command::kCcbRegister;
  const auto status = [&](State state, std::string message) {
    return LinkStatus{is_broker ? LinkStatus::Role::broker : LinkStatus::Role::collector, peer, state,
                      std::move(message)};
  };
  if (outcome) return status(State::connected, "connected as " + outcome->user);

  const std::string& why = outcome.error().message;
  switch (outcome.error().code) {
    case ENOKEY:
    case EKEYREJECTED:
      if (why.starts_with("SSL: ") || why.starts_with("SCITOKENS: ")) {
        return status(State::unauthenticated,
                      fmt::format("cannot authenticate: {}. See AUTH_SSL_CLIENT_* and SCITOKENS_FILE", why));
      }
      if (why.starts_with("KERBEROS: ")) {
        return status(State::unauthenticated,
                      fmt::format("cannot authenticate: {}. See KERBEROS_SERVER_* and krb5.conf", why));
      }
      if (why.find("SEC_PASSWORD_FILE") != std::string::npos) {
        return status(State::unauthenticated,
                      fmt::format("cannot authenticate: {}. Copy that file from the central manager", why));
      }
      return status(
          State::unauthenticated,
          fmt::format("cannot authenticate: {}. On the central manager, run `condor_token_create "
                      "-identity condor@<TRUST_DOMAIN>`, and put its output in a file in {}",
                      why,
                      options.token_folder.empty() ? "SEC_TOKEN_SYSTEM_DIRECTORY" : options.token_folder));
    case EPROTONOSUPPORT:
      if (why.find("SEC_CLIENT_") != std::string::npos)
        return status(State::unauthenticated, "cannot authenticate: " + why);
      return status(State::unauthenticated,
                    fmt::format("cannot authenticate: {}. It needs a signing key, IDTOKENS in "
                                "SEC_DEFAULT_AUTHENTICATION_METHODS and AES in SEC_DEFAULT_CRYPTO_METHODS",
                                why));
    case EPERM: return status(State::denied, why);
    case EACCES:
      return status(State::denied,
                    fmt::format("not authorized: {0}. List that identity in its ALLOW_{1}, and use "
                                "a token that is unlimited or covers {1}",
                                why, level_needed_for(command)));
    default:
      return status(
          State::unreachable,
          fmt::format("{}. Check that it is running, that {} is right, and that no firewall is in the way",
                      why, is_broker ? "CCB_ADDRESS" : "CONDOR_HOST or COLLECTOR_HOST"));
  }
}

StandingLink::StandingLink(LinkContext& context, std::string peer, wire::Address address,
                           LinkStatus::Role role, Events events)
    : context_(context),
      address_(std::move(address)),
      events_(std::move(events)),
      status_{.role = role, .peer = std::move(peer), .message = "connecting"},
      retry_(context.loop, {}, [this] { dial(); }) {}

void StandingLink::dial() {
  command_ = events_.opening_command();
  dial_ = std::make_unique<Dial>(context_.loop, context_.options.network, address_,
                                 wire::ClientHandshake(command_, context_.keyring, std::time(nullptr),
                                                       client_methods(context_.options.security)),
                                 [this](Result<Dialled> outcome) { on_dialled(std::move(outcome)); });
}

void StandingLink::on_dialled(Result<Dialled> outcome) {
  dial_.reset();
  set_status(describe_link(context_.options, status_.peer, command_, outcome));
  if (!outcome) {
    const bool is_denied = status_.state == LinkStatus::State::denied;
    // A node works without its master ad, so a site may deny that for good.
    const bool is_optional = is_denied && command_ == wire::command::kUpdateMasterAd;
    pause_before_retry(is_optional ? kLongestMasterDenialPause : kLongestRetryPause);
    if (is_denied || status_.state == LinkStatus::State::unauthenticated) context_.credentials_wanted();
    return;
  }
  connection_ = std::move(outcome->connection);
  connection_->handle(events_.message, [this](const Error& why) { drop(why); });
  peer_version_ = outcome->peer_version;
  connected_at_ = loop::Clock::now();
  events_.connected();
}

void StandingLink::drop(const Error& why) {
  connection_.reset();
  if (retries_) {
    set_status({status_.role, status_.peer, LinkStatus::State::connecting, why.message + "; reconnecting"});
    if (loop::Clock::now() - connected_at_ > kSteadyConnection) pause_ = {};
    pause_before_retry(kLongestRetryPause);
  }
  if (events_.lost) events_.lost();
}

void StandingLink::pause_before_retry(loop::Duration longest) {
  pause_ = std::clamp(2 * pause_, kFirstRetryPause, longest);
  // Spread out, so that a restarted collector is not met by all its nodes at once.
  const int chance = static_cast<unsigned char>(wire::random_bytes(1).front());
  retry_.restart(pause_ / 2 + pause_ * chance / 512);
}

void StandingLink::retry_now() {
  pause_ = {};
  if (retries_ && !connection_) {
    dial_.reset();
    retry_.restart({});
  }
}

void StandingLink::stop_retrying() {
  retries_ = false;
  retry_.cancel();
  dial_.reset();
}

void StandingLink::set_status(LinkStatus status) {
  if (status == status_) return;
  status_ = std::move(status);
  const std::string line = fmt::format("{} {}: {}", noun_for(status_.role), status_.peer, status_.message);
  if (command_ == wire::command::kUpdateMasterAd) {
    // The slots' link to the same collector tells of everything else.
    if (status_.state == LinkStatus::State::denied) {
      log::warning("{}. Until then jobs run, but condor_off and condor_restart cannot find this node", line);
    }
  } else if (status_.state == LinkStatus::State::connected ||
             status_.state == LinkStatus::State::connecting) {
    log::info("{}", line);
  } else {
    log::warning("{}. Retrying", line);
  }
  context_.status_changed();
}

}  // namespace startd::pool
