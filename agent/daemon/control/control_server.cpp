#include "agent/daemon/control/control_server.h"

#include <grp.h>
#include <unistd.h>

#include <algorithm>

#include "agent/daemon/control/control_protocol.h"
#include "agent/daemon/control/local_run.h"
#include "agent/node/job_guard.h"
#include "probes/base/user_name.h"
#include "probes/host/privileges.h"

namespace startd::daemon {
namespace {

constexpr std::ptrdiff_t kMaxSessionsPerUser = 1024;
// Each has every slot's ad in memory until its caller has read it.
constexpr std::ptrdiff_t kMaxStatusRequestsPerUser = 16;
constexpr long kMaxCallerLookups = 1024;
constexpr std::size_t kMaxGroupBytes = std::size_t{1} << 22;
constexpr std::chrono::seconds kRequestLimit{10};
constexpr std::chrono::milliseconds kSamplingTime{100};

struct CallerAccount {
  std::string user;
  bool in_group = false;
};

// May wait for a directory service.
CallerAccount look_up_caller(const PeerCredentials& peer, const std::string& group_name) {
  CallerAccount result{user_name(peer.uid).value_or(std::to_string(peer.uid))};
  if (group_name.empty()) return result;

  std::vector<char> buffer(std::size_t{1} << 16);
  group entry{};
  group* found = nullptr;
  while (getgrnam_r(group_name.c_str(), &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
         buffer.size() < kMaxGroupBytes) {
    buffer.resize(buffer.size() * 4);
  }
  const std::optional<std::int64_t> wanted = found != nullptr ? entry.gr_gid : parse_integer(group_name);
  result.in_group = peer.gid == wanted || std::ranges::count(peer.groups, wanted) > 0;
  return result;
}

bool is_administrator(const PeerCredentials& peer) { return peer.uid == 0 || peer.uid == privileges().uid; }

}  // namespace

ControlServer::ControlServer(Services& services, SlotTable& table, Administration& administration,
                             Fd listener, bool can_adopt, Others others)
    : services_(services),
      table_(table),
      administration_(administration),
      listener_(std::move(listener)),
      can_adopt_(can_adopt),
      others_(std::move(others)),
      accepting_(services.loop, listener_.get(), {.readable = true},
                 [this](loop::IoWatch::Events) { accept(); }) {}

void ControlServer::accept() {
  Channel socket(accept_unix(listener_.get()));
  const Result<PeerCredentials> peer = socket.peer();
  if (!peer) return;
  const auto is_theirs = [&](const Session& other) { return other.caller->identity.uid == peer->uid; };
  if (peer->uid != 0 && std::ranges::count_if(sessions_, is_theirs) >= kMaxSessionsPerUser) {
    return (void)socket.send(
        Fields().add("error", fmt::format("you have {} requests waiting already", kMaxSessionsPerUser)));
  }
  socket.limit_incoming(Caller::kMaxMessageBytes);
  socket.refuse_descriptors();
  Session& session = sessions_.emplace_back();
  session.caller = std::make_unique<Caller>(services_.loop, std::move(socket), *peer);
  session.caller->on_closed = [this, &session] { close(session); };
  session.caller->on_message = [this, &session](const Fields& request) { identify(session, request); };
  session.timer = loop::Timer(services_.loop, kRequestLimit, [this, &session] { close(session); });
}

void ControlServer::close(Session& session) {
  const bool was_waiting = session.run.has_value();
  sessions_.remove_if([&](const Session& other) { return &other == &session; });
  if (was_waiting) serve_waiting();
}

void ControlServer::answer(Session& session, const Result<Fields>& result) {
  session.run.reset();
  session.caller->channel.send(result ? *result : Fields().add("error", result.error().message));
  session.caller->channel.close_when_sent();
  session.timer = loop::Timer(services_.loop, kRequestLimit, [this, &session] { close(session); });
}

void ControlServer::identify(Session& session, Fields request) {
  session.caller->on_message = nullptr;
  session.timer = {};
  if (request.text("command") == "status") return on_status(session, request.flag("fresh"));
  if (session.caller->identity.uid != 0 && lookups_.use_count() > kMaxCallerLookups)
    return answer(session, fail("too many callers are waiting for their accounts to be looked up"));
  session.lookup = loop::in_background(
      services_.loop,
      [running = lookups_, peer = session.caller->identity,
       group = services_.node.settings.daemon.local_job_group] { return look_up_caller(peer, group); },
      [this, &session, asked = std::move(request)](CallerAccount account) {
        session.caller->user = std::move(account.user);
        const bool in_pool = !table_.status().address.empty();
        session.may_run = !in_pool || account.in_group || is_administrator(session.caller->identity);
        on_request(session, asked);
      });
}

void ControlServer::on_request(Session& session, const Fields& request) {
  const std::string command = request.text("command");
  const Result<> outcome = command == "run" ? on_run(session, request) : on_order(session, command, request);
  if (!outcome) answer(session, outcome.error());
}

void ControlServer::on_status(Session& session, bool fresh) {
  const uid_t uid = session.caller->identity.uid;
  const auto is_like_it = [&](const Session& other) {
    return other.asks_status && other.caller->identity.uid == uid;
  };
  if (uid != 0 && std::ranges::count_if(sessions_, is_like_it) >= kMaxStatusRequestsPerUser)
    return answer(session,
                  fail("you have {} requests for the status open already", kMaxStatusRequestsPerUser));
  session.asks_status = true;
  for (auto& [name, slot] : table_.slots()) {
    if (fresh && slot.tenant) slot.tenant->sample();
  }
  const loop::Duration delay = fresh && table_.has_tenants() ? kSamplingTime : loop::Duration();
  session.timer = loop::Timer(services_.loop, delay, [this, &session] {
    answer(session, control::encode(status_for(session.caller->identity)));
  });
}

DaemonStatus ControlServer::status_for(const PeerCredentials& peer) {
  DaemonStatus status{.waiting_runs = std::ranges::count_if(
                          sessions_, [](const Session& other) { return other.run.has_value(); }),
                      .stopping = table_.status().stopping,
                      .stopping_because = table_.status().stopping_because,
                      .scripts = others_.scripts(),
                      .awaits_scripts = table_.awaits_cron()};
  for (const std::string& name : table_.manager().slot_names()) {
    Slot& slot = *table_.find(name);
    classad::Ad ad = table_.public_ad(slot);
    if (slot.tenant) {
      // Any local user can see a command line, but the pool is not told.
      if (const auto command = slot.tenant->job_ad().string("Cmd")) ad.set("Cmd", *command);
      slot.tenant->describe(ad);
      slot.cpu_story.describe(ad);
      if (const auto gone_by = administration_.gone_by(slot)) ad.set("GoneBy", *gone_by);
      // Another job's failure can be the reason for this cause.
      if (slot.state.state() == policy::State::preempting &&
          slot.state.eviction().cause != policy::Cause::node_fault)
        ad.set("VacateReason", slot.state.eviction().reason);
    }
    if (!ad.contains("DynamicSlot") && *ad.find("Requirements") == classad::Expr(false))
      ad.set("RequirementsWhenOpen", table_.open_requirements(slot));
    if (const std::optional<ActiveDrain>& drain = table_.status().drain; drain && drain->start)
      ad.set("DrainHasOwnStart", true);
    status.slots.push_back(std::move(ad));
  }
  for (const pool::LinkStatus& link : others_.links()) {
    status.links.push_back({link.role == pool::LinkStatus::Role::collector ? "collector" : "broker",
                            link.peer, link.state == pool::LinkStatus::State::connected, link.message});
  }
  table_.status().tally.report(status, is_administrator(peer));
  return status;
}

Result<OrderReport> ControlServer::drain(const Fields& request, const std::string& requester) {
  using Speed = pool::DrainRequest::Speed;
  using After = pool::DrainRequest::Then;
  pool::DrainRequest order{.speed = request.flag("fast")    ? Speed::fast
                                    : request.flag("quick") ? Speed::quick
                                                            : Speed::graceful,
                           .then = request.flag("resume") ? After::resume : After::stay_drained,
                           .reason = request.text("reason"),
                           .requester = requester,
                           .until = request.integer("until"),
                           .peaceful = request.flag("peaceful")};
  order.replaces = order.speed != Speed::graceful || order.until || order.peaceful;
  const bool was_draining = table_.status().drain.has_value();
  const Result<std::string> begun = administration_.drain(order);
  if (!begun && begun.error().code == EALREADY) {
    return fail("{}; --until, --peaceful, --quick or --fast changes the drain, and 'agent resume' ends it",
                begun.error().message);
  }
  if (!begun) return begun.error();
  const char* end = order.then != After::resume ? "That lasts until 'agent resume'."
                    : order.until ? "It takes every job again once the deadline has passed and it is empty."
                                  : "It takes jobs again once it is empty.";
  return OrderReport{
      fmt::format("{}. {}", was_draining ? "The drain is changed" : "The node is draining", end),
      administration_.storage_problem(), administration_.awaited_jobs()};
}

Result<OrderReport> ControlServer::resume(const std::string& requester) {
  const NodeStatus& status = table_.status();
  std::vector<std::string> done;
  if (status.drain) done.emplace_back("The drain is ended.");
  if (!status.black_hole.empty()) done.emplace_back("No owner is slowed any more.");
  const bool was_stopping = status.stopping;
  TRY(administration_.cancel_drain("", requester));
  administration_.power({.action = pool::PowerRequest::Action::startd_on, .requester = requester});
  others_.release_brake();
  if (was_stopping && !status.stopping) done.emplace_back("The node is switched on.");
  if (done.empty()) done.emplace_back("There was no drain or condor_off to undo.");
  if (status.stopping) done.emplace_back("The daemon is stopping, which cannot be undone.");
  if (!status.fault.empty()) done.push_back("A fault still closes the node: " + status.fault);
  return OrderReport{join(done, " "), administration_.storage_problem()};
}

Result<> ControlServer::on_order(Session& session, const std::string& command, const Fields& request) {
  if (!is_administrator(session.caller->identity))
    return fail("only root may give the daemon orders; try sudo");
  const std::string requester = "local user " + session.caller->user;
  const bool fast = request.flag("fast");
  if (command == "reconfig") {
    administration_.reconfigure(
        requester, [this, &session, alive = session.lifetime.watch()](const Result<std::string>& outcome) {
          if (!alive) return;
          if (!outcome) return answer(session, outcome.error());
          answer(session, control::encode(OrderReport{"The new configuration is in force.", *outcome}));
        });
    return {};
  }
  if (command == "stop") {
    using Speed = pool::PowerRequest::Speed;
    const Speed speed = fast ? Speed::fast : request.flag("peaceful") ? Speed::peaceful : Speed::graceful;
    administration_.power({pool::PowerRequest::Action::exit, speed, requester});
    // The connection stays open, so the client sees when the daemon has gone.
    session.caller->channel.send(
        control::encode(OrderReport{"The daemon is stopping.", "", administration_.awaited_jobs()})
            .add_integer("claims", std::ssize(table_.manager().allocations())));
    return {};
  }
  OrderReport report;
  // The second is for what an older daemon would take for a plain drain, which evicts.
  if (command == "drain" || command == "drain_gently") {
    report = TRY(drain(request, requester));
  } else if (command == "resume") {
    report = TRY(resume(requester));
  } else if (command == "vacate") {
    const std::vector<Slot*> vacated = TRY(administration_.vacate({request.text("slot"), fast, requester}));
    report.awaited = administration_.awaited_jobs(vacated);
    report.done = vacated.empty() ? "The slot has no claim, so nothing was done."
                                  : fmt::format("Ending {}.", count_of(std::ssize(vacated), "claim"));
  } else {
    return fail("the daemon does not know the command '{}'; it may be of an older release", command);
  }
  answer(session, control::encode(report));
  return {};
}

Result<> ControlServer::on_run(Session& session, const Fields& request) {
  if (!session.may_run) {
    const std::string& group = services_.node.settings.daemon.local_job_group;
    return fail("this machine's CPUs belong to a pool; {}",
                group.empty()
                    ? "only root may run jobs here, unless LOCAL_JOB_GROUP names a group of yours"
                    : fmt::format("only root and the group {} (LOCAL_JOB_GROUP) may run jobs here", group));
  }
  session.run = TRY(control::decode_run_request(request));
  session.run->uid = session.caller->identity.uid;
  session.run->user = session.caller->user;
  serve_waiting();
  return {};
}

bool ControlServer::try_to_run(Session& session, bool is_first) {
  const NodeStatus& status = table_.status();
  const slots::Request wanted = local::local_slot_request(services_.node.settings, *session.run);
  Result<Slot*> slot = Error{"is behind others that wait", EAGAIN};
  if (table_.has_fault(FaultSource::configuration) && !status.stopping) {
    slot = Error{"cannot start for now: " + status.fault, EAGAIN};
  } else if (const Result<> possible = table_.manager().could_ever_take(wanted); !possible) {
    slot = possible.error();
  } else if (status.stopping) {
    slot = fail("the node is shutting down");
  } else if (status.drain) {
    slot = Error{"cannot start while the node is draining", EAGAIN};
  } else if (is_first) {
    slot = table_.take(wanted);
  }
  if (slot) {
    LocalRun::begin(services_, table_, **slot, std::move(session.caller), *session.run, can_adopt_);
    return true;
  }
  if (!slots::fits_later(slot.error()) || !session.run->wait) {
    answer(session,
           slots::fits_later(slot.error()) ? fail("the job {}", slot.error().message) : slot.error());
    return true;
  }
  if (std::exchange(session.told_obstacle, slot.error().message) != slot.error().message) {
    session.caller->channel.send(control::message(control::kWaiting).add("reason", slot.error().message));
  }
  return false;
}

void ControlServer::serve_waiting() {
  bool is_first = true;
  for (Session& session : sessions_) {
    if (session.run && !try_to_run(session, is_first)) is_first = false;
  }
  sessions_.remove_if([](const Session& session) { return !session.caller; });
}

}  // namespace startd::daemon
