#include "agent/pool/daemon_core.h"

#include <algorithm>
#include <ctime>

#include "agent/pool/interfaces.h"
#include "agent/pool/keyring_setup.h"
#include "agent/pool/links/pool_links.h"
#include "agent/pool/server/command_server.h"
#include "agent/pool/server/listener.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/log.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kShortestCapabilityLife{1800};
constexpr std::chrono::seconds kForwardingRetryPause{10};
constexpr std::array kBothDaemons{Daemon::master, Daemon::startd};

std::string fingerprint_of(const Credentials& credentials) {
  wire::Sha256 hash;
  for (const auto* files : {&credentials.token_files, &credentials.signing_keys, &credentials.password_files,
                            &credentials.tls_files}) {
    hash.add("/");
    for (const auto& [name, content] : *files)
      hash.add(fmt::format("{} {} {}", name, content.size(), content));
  }
  if (credentials.token_file) hash.add("may ask");
  return hash.finish();
}

}  // namespace

class DaemonCore::State {
 public:
  State(loop::EventLoop& loop, const PoolOptions& options, CommandHandler& handler, AdSource& ads,
        DaemonCoreEvents events, const std::string& broker_state)
      : context{.loop = loop,
                .options = options,
                .credentials_wanted = [this] { want_credentials_.schedule(); },
                .status_changed = [this] { review_.schedule(); }},
        publisher(ads),
        sessions([this](Daemon daemon) { refresh(daemon); }),
        links(
            context, publisher, [this](auto connection) { server_.serve(std::move(connection)); },
            broker_state),
        events_(std::move(events)),
        broker_state_(broker_state),
        authorizer_(loop),
        server_(loop, {handler, sessions, publisher}, authorizer_, options.limits),
        review_(loop, [this] { review(); }),
        want_credentials_(loop, [this] { tell(events_.credentials_wanted); }) {}

  Result<> listen() {
    const auto accepted = [this](Fd socket) {
      server_.serve(std::make_unique<Connection>(context.loop, std::move(socket)));
    };
    listener = TRY(Listener::open(context.loop, context.options.network,
                                  {accepted, [this] { return server_.close_oldest_stranger(); }}));
    publisher.set_address(present_address());
    if (!context.options.network.forwarding_host.empty()) resolve_forwarding_host();
    return {};
  }

  Result<> configure(PoolOptions options) {
    TRY(PoolLinks::check(options));
    TRY(authorizer_.configure(options.security));
    options.network = context.options.network;
    context.options = std::move(options);
    // The authorities may have changed, and the files come again after a reconfiguration.
    if (has_address_) credentials_fingerprint_.clear();
    sessions.drop_all_negotiated();
    if (!context.options.security.remote_administration) sessions.drop_capabilities();
    if (is_leaving_) return {};
    links.configure();
    review_.schedule();
    refresh_periodically();
    return {};
  }

  void set_credentials(const Credentials& credentials) {
    context.token_file = credentials.token_file;
    std::string fingerprint = fingerprint_of(credentials);
    if (fingerprint == credentials_fingerprint_) return;
    credentials_fingerprint_ = std::move(fingerprint);
    context.keyring = make_keyring(credentials, context.options.security);
    authorizer_.set_keyring(context.keyring);
    sessions.drop_all_negotiated();
    links.retry_now();
  }

  void everything_changed() {
    if (!has_address_) return;
    for (const Daemon daemon : kBothDaemons) links.everything_changed(daemon);
  }

  void withdraw(std::chrono::milliseconds limit, std::function<void()> done) {
    is_leaving_ = true;
    refresh_ = {};
    withdrawn_ = loop::Timer(context.loop, limit, [this, report = std::move(done)] {
      withdrawn_ = {};
      tell(report);
    });
    links.withdraw([this] { withdrawn_.restart({}); });
  }

  LinkContext context;
  Publisher publisher;
  SessionTable sessions;
  PoolLinks links;
  std::unique_ptr<Listener> listener;

 private:
  static void tell(const std::function<void()>& event) {
    if (event) event();
  }

  wire::Address present_address() {
    const std::vector<wire::Ip>& usable = listener->addresses();
    // Claim ids hold our address, so we stay with a route for as long as we have it.
    if (!route_ || std::find(usable.begin(), usable.end(), *route_) == usable.end()) route_ = links.route();
    wire::Address address =
        advertised_address(context.options.network, listener->port(), usable, route_, forwarded_);
    address.ccb_ids = links.broker_ids();
    return address;
  }

  // After any change of a link: our address may follow from it.
  void review() {
    links.ask_for_token_if_refused();
    if (std::string state = links.broker_state(); state != broker_state_) {
      broker_state_ = std::move(state);
      if (events_.broker_state_changed) events_.broker_state_changed(broker_state_);
    }
    const bool knows_outside = context.options.network.forwarding_host.empty() || !forwarded_.empty();
    if (!is_leaving_ && knows_outside && (has_address_ || links.is_settled())) {
      const wire::Address address = present_address();
      if (!std::exchange(has_address_, true) || address.text() != publisher.address(Daemon::startd)) {
        publisher.set_address(address);
        log::info("this node's address is {}", address.text());
        tell(events_.address_changed);
        refresh_periodically();
      }
    }
    tell(events_.status_changed);
  }

  void resolve_forwarding_host() {
    const auto on_resolved = [this](const Result<std::vector<wire::Ip>>& ips) {
      if (ips) {
        forwarded_ = *ips;
        return review_.schedule();
      }
      if (!std::exchange(has_failed_to_resolve_, true)) {
        log::warning("TCP_FORWARDING_HOST: {}. Nothing is advertised until it resolves", ips.error().message);
      }
      forwarding_retry_ =
          loop::Timer(context.loop, kForwardingRetryPause, [this] { resolve_forwarding_host(); });
    };
    forwarding_lookup_ = loop::in_background(
        context.loop, [host = context.options.network.forwarding_host] { return wire::resolve(host); },
        on_resolved);
  }

  void refresh_periodically() {
    if (!has_address_ || is_leaving_) return;
    for (const Daemon daemon : kBothDaemons) refresh(daemon);
    const auto interval = std::max(context.options.update_interval, std::chrono::seconds(1));
    refresh_ = loop::Timer(context.loop, interval, [this] { refresh_periodically(); });
  }

  // Sends a daemon's ads with a new capability in them.
  void refresh(Daemon daemon) {
    publisher.set_capability(daemon, "");
    if (context.options.security.remote_administration) {
      const auto capability =
          wire::ClaimId::generate("admin_" + publisher.address(daemon), publisher.start_time(),
                                  fmt::format(R"(ValidCommands="{}";)", capability_commands(daemon)));
      sessions.add_capability(daemon, capability,
                              std::max(kShortestCapabilityLife, 3 * context.options.update_interval));
      publisher.set_capability(daemon, capability.secret_text());
    }
    links.everything_changed(daemon);
  }

  DaemonCoreEvents events_;
  std::string broker_state_;
  std::string credentials_fingerprint_;
  std::optional<wire::Ip> route_;
  std::vector<wire::Ip> forwarded_;
  bool has_failed_to_resolve_ = false;
  bool has_address_ = false;
  bool is_leaving_ = false;
  Authorizer authorizer_;
  CommandServer server_;
  loop::Soon review_;
  loop::Soon want_credentials_;
  loop::Timer refresh_;
  loop::Timer withdrawn_;
  loop::Timer forwarding_retry_;
  loop::Background forwarding_lookup_;
};

DaemonCore::DaemonCore(std::unique_ptr<State> state) : state_(std::move(state)) {}

DaemonCore::~DaemonCore() = default;

Result<std::unique_ptr<DaemonCore>> DaemonCore::start(loop::EventLoop& loop, PoolOptions options,
                                                      const Credentials& credentials, CommandHandler& handler,
                                                      AdSource& ads, DaemonCoreEvents events,
                                                      const std::string& broker_state) {
  auto state = std::make_unique<State>(loop, options, handler, ads, std::move(events), broker_state);
  state->set_credentials(credentials);
  TRY(state->configure(std::move(options)));
  TRY(state->listen());
  return std::unique_ptr<DaemonCore>(new DaemonCore(std::move(state)));
}

Result<> DaemonCore::reconfigure(PoolOptions options) { return state_->configure(std::move(options)); }

void DaemonCore::set_credentials(const Credentials& credentials) { state_->set_credentials(credentials); }

const std::string& DaemonCore::address() const { return state_->publisher.address(Daemon::startd); }

std::string DaemonCore::master_address() const { return state_->publisher.address(Daemon::master); }

std::uint16_t DaemonCore::port() const { return state_->listener->port(); }

std::vector<LinkStatus> DaemonCore::status() const { return state_->links.status(); }

wire::ClaimId DaemonCore::new_claim() {
  wire::ClaimId claim = wire::ClaimId::generate(address(), state_->publisher.start_time());
  admit_claim(claim);
  return claim;
}

void DaemonCore::admit_claim(const wire::ClaimId& claim) { state_->sessions.admit_claim(claim); }

void DaemonCore::retire_claim(const wire::ClaimId& claim) { state_->sessions.retire_claim(claim); }

void DaemonCore::slot_changed(const std::string& name) { state_->links.slot_changed(name); }

void DaemonCore::everything_changed() { state_->everything_changed(); }

void DaemonCore::withdraw(std::chrono::milliseconds limit, std::function<void()> done) {
  state_->withdraw(limit, std::move(done));
}

LinkStatus probe_collector(const PoolOptions& options, const std::string& collector,
                           const Credentials& credentials, std::chrono::milliseconds limit) {
  const auto describe = [&](const Result<Dialled>& outcome) {
    return describe_link(options, collector, wire::command::kDcNopAdvertiseStartd, outcome);
  };
  const auto address = wire::Address::parse(collector, options.collector_port);
  if (!address) return describe(address.error());

  loop::EventLoop loop;
  std::optional<LinkStatus> status;
  const Dial dial(
      loop, options.network, *address,
      wire::ClientHandshake(wire::command::kDcNopAdvertiseStartd, make_keyring(credentials, options.security),
                            std::time(nullptr), client_methods(options.security)),
      [&](const Result<Dialled>& outcome) { status = describe(outcome); });
  loop.run_until([&] { return status.has_value(); }, limit);
  return status.value_or(describe(Error{"it did not respond in time", ETIMEDOUT}));
}

}  // namespace startd::pool
