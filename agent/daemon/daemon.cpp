#include "agent/daemon/daemon.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "agent/daemon/clock.h"
#include "agent/daemon/control/control_server.h"
#include "agent/daemon/control/local_run.h"
#include "agent/daemon/cron.h"
#include "agent/daemon/gpu_watch.h"
#include "agent/daemon/host_watch.h"
#include "agent/daemon/live_setup.h"
#include "agent/daemon/pool_options.h"
#include "agent/daemon/pool_service.h"
#include "agent/daemon/store/history.h"
#include "agent/guard/enforcement.h"
#include "agent/guard/systemd_scope.h"
#include "agent/node/daemon_log.h"
#include "agent/root/keeper/keeper_protocol.h"
#include "agent/root/keeper/secrets.h"
#include "probes/base/log.h"
#include "probes/base/version.h"
#include "probes/host/enclosure.h"
#include "probes/host/privileges.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kFarewellLimit{3};
constexpr std::chrono::seconds kHeartbeat{10};

Fields keeper_request(std::string_view kind) {
  return Fields().add(root::keeper_protocol::kKind, std::string(kind));
}

class Daemon {
 public:
  Daemon(root::DaemonStart& start, FirstSetup first, RecordStore records)
      : enforcement_(start.enforcement),
        records_(std::move(records)),
        history_(start.folders.spool),
        keeper_(
            loop_, std::move(start.keeper),
            [this](const ChannelMessage& answer) { on_keeper_answer(answer); },
            [this](const Error&) { exit(1); }),
        services_{
            .loop = loop_,
            .records = records_,
            .node = std::move(first.setup.node),
            .plugins = std::move(first.setup.plugins),
            .features = std::move(first.setup.features),
            .jobs_folder = start.jobs_folder,
            .jobs_can_be_moved = guard::can_filter_affinity_calls(),
            .to_launcher =
                [this](ChannelMessage request) { keeper_.send(request.fields, std::move(request.fds)); },
            .job_ended = [this](classad::Ad entry,
                                const job::Ending& ending) { on_job_ended(std::move(entry), ending); },
            .remote_knobs = first.options.remote_knobs,
            .spool_folder = start.folders.spool,
            .log_folder = start.folders.log},
        table_(services_, abilities(),
               {.changed =
                    [this](const std::string& slot, Change change) {
                      if (pool_) pool_->on_slot_changed(slot, change);
                    },
                .vacated =
                    [this](Slot& slot) {
                      if (pool_) pool_->on_vacated(slot);
                    },
                .reviewed = [this] { on_reviewed(); }}),
        administration_(
            services_, table_,
            {.reconfigure = [this](Administration::Reconfigured done) { reconfigure(std::move(done)); },
             .exit = [this](bool restart) { exit(restart ? root::keeper_protocol::kExitRestart : 0); },
             .switched =
                 [this] {
                   if (pool_) pool_->daemon_core().everything_changed();
                 }}),
        control_(
            services_, table_, administration_, std::move(start.control), start.privileges.switches_users,
            {.links =
                 [this] { return pool_ ? pool_->daemon_core().status() : std::vector<pool::LinkStatus>(); },
             .scripts = [this] { return cron_.reports(); },
             .release_brake =
                 [this] {
                   if (pool_) pool_->release_brake();
                 }}),
        host_(services_, table_,
              {.cpus_changed = [this](probes::Machine machine) { on_cpus_changed(std::move(machine)); },
               .unused = [this] { stop(pool::PowerRequest::Speed::graceful, "STARTD_NOCLAIM_SHUTDOWN"); }}),
        cron_(services_, table_),
        gpus_(services_, table_,
              {.changed = [this] { table_.rebuild(abilities()); }, .found = [this] { reconfigure({}); }}),
        setup_(services_, table_, first,
               {.resized = [this] { table_.rebuild(abilities()); },
                .replaced = [this] { on_setup_replaced(); }}) {
    setup_.set_fault(first.setup.fault);
  }

  Result<int> run(const pool::Credentials& credentials, const root::DaemonStart& start,
                  const std::vector<Record>& stored) {
    if (!services_.node.settings.pool.collectors.empty()) TRY(join_pool(credentials, stored));
    restore(stored);
    gpus_.configure();
    if (pool_) pool_->prove_node();
    make_room_for(start.earlier_runs, start.privileges.uid);
    const std::array signals = {
        loop::SignalWatch(loop_, SIGHUP, [this] { administration_.reconfigure("SIGHUP", {}); }),
        loop::SignalWatch(loop_, SIGINT, [this] { stop(pool::PowerRequest::Speed::fast, "SIGINT"); }),
        loop::SignalWatch(loop_, SIGQUIT, [this] { stop(pool::PowerRequest::Speed::fast, "SIGQUIT"); }),
        loop::SignalWatch(loop_, SIGTERM, [this] { on_sigterm(); })};
    heartbeat_ = loop::Timer(loop_, kHeartbeat, [this] {
      heartbeat_.restart(kHeartbeat);
      keeper_.send(keeper_request(root::keeper_protocol::kAlive));
      setup_.follow_disks();
      services_.ticket_users.sweep_if_due(services_);
      look_for_run_folder();
    });

    const slots::Layout& layout = *services_.node.layout;
    log::info("startd-agent {} offers {} and {} in {}, enforced by {}{}", version(),
              count_of(layout.total.cpus, "CPU"), format_size(layout.total.memory_mib * kMiB),
              count_of(std::ssize(layout.slots), "slot"), to_string(enforcement_),
              pool_ ? "" : ", to local jobs only");
    keeper_.send(keeper_request(root::keeper_protocol::kReady));
    TRY(loop_.run());
    return exit_status_.value_or(1);
  }

 private:
  slots::Abilities abilities() const {
    return {std::string(to_string(enforcement_)), services_.plugins.advertised_methods(),
            services_.features.attributes(), services_.plugins.attributes};
  }

  Result<> join_pool(const pool::Credentials& credentials, const std::vector<Record>& stored) {
    const auto brokers = std::ranges::find(stored, "brokers", &Record::name);
    pool_ = TRY(PoolService::start(
        services_, table_, administration_, credentials, brokers != stored.end() ? brokers->fields : Fields(),
        [this] { keeper_.send(keeper_request(root::keeper_protocol::kSecrets)); }));
    return {};
  }

  void restore(const std::vector<Record>& stored) {
    const Fields* old_drain = nullptr;
    for (const auto& [name, record] : stored) {
      const std::string kind = record.text("kind");
      Result<> restored;
      if (kind == "drain") old_drain = &record;
      if (kind == "local") restored = LocalRun::restore(services_, table_, record);
      if (kind == "claim")
        restored = pool_ ? pool_->restore(record) : fail("the node is no longer in a pool");
      if (kind == "data" && pool_) restored = pool_->retire_stored_data_claim(name, record);
      if (kind == "data" && !pool_) records_.remove(name);
      if (!restored) records_.set_aside(name, restored.error());
    }
    administration_.restore_orders(old_drain);
    table_.take_over(stored);

    std::set<std::string> known;
    for (const auto& [name, slot] : table_.slots()) {
      if (slot.tenant) known.insert(slot.tenant->supervisor_id());
    }
    if (!known.empty())
      log::info("took over {}", count_of(std::ssize(table_.manager().allocations()), "claim"));
    for (const std::string& id : root::list_supervisors(services_.jobs_folder)) {
      if (known.contains(id)) continue;
      Result<root::SupervisorLink> orphan = root::SupervisorLink::reconnect(services_.jobs_folder, id);
      if (orphan) orphan->finish();
    }
  }

  void make_room_for(const std::vector<local::RunningJob>& runs, uid_t owner) {
    for (const local::RunningJob& run : runs) {
      if (const Result<> held = LocalRun::hold_for(services_, table_, run, owner); !held)
        log::warning("cannot keep CPUs {} for the 'agent run' with pid {}: {}", run.cpus.to_string(), run.pid,
                     held.error().message);
    }
  }

  void on_job_ended(classad::Ad entry, const job::Ending& ending) {
    if (Slot* slot = table_.find(entry.string("Name").value_or(""))) {
      entry.update(table_.use().of_job(*slot));
      table_.status().jobs.note_end(entry, table_.rough_ad(*slot), now());
    }
    history_.add(entry);
    table_.status().tally.note_end(entry, ending);
    gpus_.on_job_ended(entry);
  }

  void on_reviewed() {
    if (pool_) pool_->serve_waiting();
    control_.serve_waiting();
    gpus_.on_slots_changed();
    administration_.proceed();
  }

  void stop(pool::PowerRequest::Speed speed, const std::string& requester) {
    administration_.power({pool::PowerRequest::Action::exit, speed, requester});
  }

  void on_sigterm() {
    if (services_.node.settings.master.sigterm_evicts)
      return stop(pool::PowerRequest::Speed::graceful, "SIGTERM");
    const std::optional<std::string> reason = probes::why_jobs_end_with(getppid());
    reason ? administration_.evict_and_exit("SIGTERM, since " + *reason) : exit(0);
  }

  void exit(int status) {
    if (exit_status_) return;
    exit_status_ = status;
    const std::int64_t claims = std::ssize(table_.manager().allocations());
    log::info("stopped{}",
              claims > 0 ? fmt::format("; the next start takes over {}", count_of(claims, "claim")) : "");
    if (!pool_) return loop_.stop();
    pool_->leave(kFarewellLimit, [this] { loop_.stop(); });
  }

  void on_keeper_answer(const ChannelMessage& answer) {
    const std::string kind = answer.fields.text(root::keeper_protocol::kKind);
    if (kind == root::keeper_protocol::kSecrets && pool_)
      pool_->daemon_core().set_credentials(read_secrets(answer));
    if (kind != root::keeper_protocol::kReload) return;
    if (answer.fields.has("error")) return end_reconfiguration(Error{answer.fields.text("error")});
    const std::string config = answer.fields.text("config");
    preparation_ = setup_.prepare(config, [this, config](Result<Setup> setup) {
      end_reconfiguration(take_up(config, std::move(setup)));
    });
  }

  void on_setup_replaced() {
    gpus_.configure();
    if (!pool_) return;
    pool_->prove_node();
    pool_->daemon_core().everything_changed();
  }

  // Without its records no job could be taken over, so those that run are seen to their end first.
  void look_for_run_folder() {
    if (!records_.is_gone() || table_.status().stopping) return;
    table_.set_fault(FaultSource::run_folder,
                     "the RUN folder has been removed; the agent restarts once its jobs have ended");
    if (!table_.has_tenants()) exit(root::keeper_protocol::kExitRestart);
  }

  // One at a time. Whoever asks meanwhile may have edited the files since, and gets another round.
  void reconfigure(Administration::Reconfigured done) {
    next_reconfiguration_.push_back(std::move(done));
    if (this_reconfiguration_.empty()) begin_reconfiguration();
  }

  void begin_reconfiguration() {
    this_reconfiguration_ = std::exchange(next_reconfiguration_, {});
    if (!this_reconfiguration_.empty()) keeper_.send(keeper_request(root::keeper_protocol::kReload));
  }

  Result<std::string> take_up(const std::string& config, Result<Setup> setup) {
    if (!setup) return setup.error();
    if (!setup->fault.empty()) return Error{setup->fault};
    TRY(setup->user_maps.check());
    const config::Settings& settings = setup->node.settings;
    const std::string unchanged = needs_restart(services_.node.settings, settings);
    if (pool_ && !settings.pool.collectors.empty())
      TRY(pool_->daemon_core().reconfigure(pool_options(settings, privileges().uid)));
    keeper_.send(keeper_request(root::keeper_protocol::kAccepted));
    keeper_.send(keeper_request(root::keeper_protocol::kSecrets));
    node::direct_log(settings.daemon, services_.log_folder);
    // The keeper may have counted the CPUs for the DETECTED_* macros before this change.
    if (setup->node.machine.topology.cpus != services_.node.machine.topology.cpus) reconfigure({});
    classad::UserMaps::put_in_force(std::move(setup->user_maps.maps));
    setup_.put_in_force(config, *std::move(setup));
    cron_.configure();
    host_.configure();
    return unchanged;
  }

  void end_reconfiguration(const Result<std::string>& outcome) {
    if (!outcome) {
      log::error("kept the old configuration: {}", outcome.error().message);
    } else {
      log::info("took up the new configuration{}{}", outcome->empty() ? "" : "; ", *outcome);
    }
    for (const Administration::Reconfigured& done : this_reconfiguration_) {
      if (done) done(outcome);
    }
    begin_reconfiguration();
  }

  // Jobs leave lost CPUs at once. The slots are then sized anew, which takes the DETECTED_* macros with it.
  void on_cpus_changed(probes::Machine machine) {
    node::Node& node = services_.node;
    log::info("the agent now has CPUs {}{} and {} of memory", machine.topology.cpus.to_string(),
              machine.cpu_quota ? fmt::format(" with a quota of {:g}", *machine.cpu_quota) : "",
              format_size(machine.memory_bytes));
    slots::Layout layout = slots::restricted_to(*node.layout, machine.topology.cpus);
    // CPUs that come in exchange must be there already, or the jobs would find none to move to.
    if (!node.machine.topology.cpus.includes(machine.topology.cpus)) {
      const slots::Hardware hardware =
          node::survey(machine, node.settings, layout.inventory, setup_.disks().volumes);
      layout = slots::size_slots(hardware, node.settings).value_or(layout);
      layout.shares_cpus = node.layout->shares_cpus;  // NUM_CPUS still counts the old ones
    }
    node.layout = std::make_shared<const slots::Layout>(std::move(layout));
    node.machine = std::move(machine);
    table_.rebuild(abilities());
    reconfigure({});
  }

  guard::Enforcement enforcement_;
  loop::EventLoop loop_;
  RecordStore records_;
  History history_;
  loop::AsyncChannel keeper_;
  Services services_;
  SlotTable table_;
  Administration administration_;
  ControlServer control_;
  HostWatch host_;
  Cron cron_;
  GpuWatch gpus_;
  LiveSetup setup_;
  std::unique_ptr<PoolService> pool_;

  std::vector<Administration::Reconfigured> this_reconfiguration_;
  std::vector<Administration::Reconfigured> next_reconfiguration_;
  loop::Background preparation_;
  loop::Timer heartbeat_;
  std::optional<int> exit_status_;
};

}  // namespace

Result<int> run_daemon(root::DaemonStart start) {
  // Left to itself, malloc raises these after one huge ad, and then keeps that much memory.
  for (const int threshold : {M_MMAP_THRESHOLD, M_TRIM_THRESHOLD}) mallopt(threshold, 512 * kKiB);
  node::direct_log(start.settings.daemon, start.folders.log);
  TRY(guard::load_libsystemd());  // for the event loop
  TRY(start.keeper.send_blocking(keeper_request(root::keeper_protocol::kSecrets)));
  const pool::Credentials credentials = read_secrets(TRY(start.keeper.receive_blocking()));
  RecordStore records = TRY(RecordStore::open(start.folders.records));
  const std::vector<Record> stored = records.load();
  FirstSetup first = TRY(prepare_first(start, stored));
  log_findings(first.setup);
  // Even if one is broken: running jobs may be waiting for this daemon.
  classad::UserMaps::put_in_force(std::move(first.setup.user_maps.maps));
  return std::make_unique<Daemon>(start, std::move(first), std::move(records))
      ->run(credentials, start, stored);
}

}  // namespace startd::daemon
