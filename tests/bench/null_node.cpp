// A node of one slot that says only what a schedd and its shadows must hear, to measure how fast they can go.
// It moves each job's files, but runs no program and makes no sandbox, process, cgroup or record.
//
//   bench-null-node FOLDER TOKEN_FILE     with CONDOR_CONFIG set
#include <unistd.h>

#include <iostream>

#include "agent/cli/idle_ads.h"
#include "agent/daemon/claims/shadow_session.h"
#include "agent/daemon/pool_options.h"
#include "agent/job/features/list.h"
#include "agent/job/transfer/worker.h"
#include "agent/job/transfer/worker_task.h"
#include "agent/pool/daemon_core.h"
#include "probes/base/files.h"

namespace startd::bench {
namespace {

class NullNode final : public pool::CommandHandler, public pool::AdSource {
 public:
  NullNode(classad::Ad slot, std::string folder) : slot_(std::move(slot)), site_{std::move(folder), true} {}

  Result<> serve(const pool::PoolOptions& options, const pool::Credentials& credentials) {
    core_ = TRY(pool::DaemonCore::start(loop_, options, credentials, *this, *this,
                                        {.address_changed = [this] { offer_slot(); }}));
    return loop_.run();
  }

  std::vector<std::string> slot_names() override { return {name()}; }
  std::optional<pool::SlotAdvert> slot_advert(const std::string&) override { return {{slot_, claim_}}; }
  classad::Ad master_ad() override { return slot_; }
  std::optional<classad::Ad> startd_ad() override { return std::nullopt; }

  void request_claim(pool::ClaimRequest request, pool::ClaimReply reply) override {
    advertise("Claimed");
    reply.accept({{request.claim, slot_}});
  }
  void activate_claim(pool::ActivationRequest, pool::ActivationReply reply) override {
    const auto give_up = [](const Error& why) { throw std::runtime_error(why.message); };
    shadow_.emplace(loop_, reply.accept(),
                    daemon::ShadowSession::Events{[] {}, give_up, [](const Error&) {}});
    shadow_->get_job([this](classad::Ad job) { fetch_input(std::move(job)); });
  }
  void deactivate_claim(const wire::ClaimId&, pool::Deactivation, pool::DeactivationReply reply) override {
    reply.send(true);
  }
  void release_claim(const wire::ClaimId&) override { offer_slot(); }

  void keep_claim_alive(const wire::ClaimId&) override {}
  void claim_matched(const wire::ClaimId&) override {}
  void suspend_claim(const wire::ClaimId&) override {}
  void continue_claim(const wire::ClaimId&) override {}
  Result<> locate_job(const pool::LocateRequest&) override { return not_served(); }
  void reconnect_job(pool::ReconnectRequest, pool::ReconnectReply) override {}
  void coalesce(pool::CoalesceRequest, pool::CoalesceReply) override {}
  Result<std::string> current_run(const wire::ClaimId&) override { return not_served(); }
  void visit_job(pool::VisitRequest, pool::VisitReply) override {}
  void renew_proxy(const pool::ProxyOffer&, pool::ProxyReply) override {}
  Result<classad::Ad> make_data_slot(const wire::ClaimId&) override { return not_served(); }
  Result<pool::PastJobs> past_jobs(bool) override { return not_served(); }
  Result<std::string> log_named(const std::string&) override { return not_served(); }
  Result<std::string> drain(const pool::DrainRequest&) override { return not_served(); }
  Result<> cancel_drain(const std::string&, const std::string&) override { return not_served(); }
  void vacate(const pool::VacateRequest&) override {}
  void reconfigure(const std::string&) override {}
  void power(const pool::PowerRequest&) override {}
  Result<> may_tell_knob(const std::string&, bool) override { return not_served(); }
  bool set_knob(const pool::KnobChange&) override { return false; }
  void update_machine_ad(const classad::Ad&, const std::string&) override {}
  std::optional<pool::ConfigValue> config_value(const std::string&) override { return std::nullopt; }
  std::vector<std::string> config_names() override { return {}; }

 private:
  static Error not_served() { return {"this node only takes jobs"}; }
  std::string name() const { return slot_.string("Name").value_or(""); }

  void advertise(const char* state) {
    slot_.set("State", state);
    core_->slot_changed(name());
  }

  void offer_slot() {
    claim_ = core_->new_claim();
    advertise("Unclaimed");
  }

  void fetch_input(classad::Ad job) {
    job_ = std::move(job);
    classad::Ad starter;
    starter.set("StarterIpAddr", core_->address());
    starter.set("Name", name());
    shadow_->link().register_starter_info(starter);
    shadow_->transfer([this](const wire::SharedSession& session) {
      perform(job::input_task(job_, {}, site_, peer(session), {}));
      shadow_->note_transfer(pool::LastTransfer::input);
      shadow_->announce_start({});
      (void)replace_file(job_.string("TransferOutput").value_or(""), "1\n", 0644);
      shadow_->transfer([this](const wire::SharedSession& same) { send_output(same); });
    });
  }

  void send_output(const wire::SharedSession& session) {
    perform(job::output_task(job_, site_, {}, "", peer(session), {}));
    shadow_->note_transfer(pool::LastTransfer::output);
    classad::Ad exit;
    exit.set("ExitBySignal", false);
    exit.set("ExitCode", 0);
    shadow_->report_exit(0, pool::ExitReason::exited, std::move(exit), [this] { shadow_.reset(); });
  }

  job::TransferPeer peer(const wire::SharedSession& session) const {
    return {job_.string("TransferSocket").value_or(""), job_.string("TransferKey").value_or(""), session};
  }

  // In this process: with one slot, nothing else waits.
  static void perform(const job::WorkerTask& task) {
    auto [ours, theirs] = *make_socket_pair();
    Channel worker(std::move(ours));
    if (!worker.send(task.to_fields()) || job::run_worker(std::move(theirs)) != 0)
      throw std::runtime_error("a transfer failed");
  }

  loop::EventLoop loop_;
  std::unique_ptr<pool::DaemonCore> core_;
  classad::Ad slot_;
  std::optional<wire::ClaimId> claim_;
  job::JobSite site_;
  classad::Ad job_;
  std::optional<daemon::ShadowSession> shadow_;
};

Result<> run(const std::string& folder, const std::string& token_file) {
  job::declare_feature_knobs();
  const node::Node node = TRY(node::load_node({}));
  NullNode null(cli::idle_ad_builder(node).all_ads(slots::SlotManager(node.layout)).front(), folder);
  return null.serve(daemon::pool_options(node.settings, getuid()),
                    {.token_files = {{"token", TRY(read_file(token_file))}}});
}

}  // namespace
}  // namespace startd::bench

int main(int argc, char** argv) try {
  const startd::Result<> served = argc == 3 ? startd::bench::run(argv[1], argv[2])
                                            : startd::fail("usage: bench-null-node FOLDER TOKEN_FILE");
  if (!served) std::cerr << served.error().message << '\n';
  return served ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
