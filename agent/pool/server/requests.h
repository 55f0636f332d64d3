// What schedds, shadows and tools ask of this node, and the interface through which the daemon answers.
//
// A request reaches the handler only once it is authorized. One that names a claim has proved that it holds
// the claim's id, and that claim is admitted and not retired. A reply may be kept and used later, once;
// dropping it unused closes the connection. Using it after the peer has gone is harmless.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/links/shadow_link.h"
#include "agent/pool/wire/address.h"
#include "agent/pool/wire/claim_id.h"
#include "slots/classad/ad.h"

namespace startd::pool {

class Exchange;

// The connection on which a request waits for its answer.
class PendingReply {
 public:
  explicit PendingReply(std::weak_ptr<Exchange> exchange) : exchange_(std::move(exchange)) {}
  PendingReply(PendingReply&&) noexcept = default;
  PendingReply& operator=(PendingReply&& other) noexcept;
  ~PendingReply();

  // False once the peer has gone, or the reply has been used.
  bool is_awaited() const { return !exchange_.expired(); }

 protected:
  // How to reach us, for a slot ad.
  classad::Ad contact_ad() const;
  void finish(const wire::MessageWriter& answer);
  // Null if the peer has gone.
  std::unique_ptr<ShadowLink> continue_as_link(const wire::MessageWriter& answer);
  std::unique_ptr<Connection> continue_as_connection(const wire::MessageWriter& answer);

 private:
  std::weak_ptr<Exchange> exchange_;
};

struct ClaimRequest {
  wire::ClaimId claim;
  classad::Ad job;
  std::string schedd_address;
  std::chrono::seconds alive_interval{0};
  std::vector<wire::ClaimId> preempted;  // admitted claims that the schedd asks to displace
  std::int64_t dynamic_slots = 1;        // how many slots like this the schedd would take
  bool wants_leftovers = false;
  wire::Ip peer;
  std::string peer_version;
};

struct ClaimedSlot {
  wire::ClaimId claim;
  classad::Ad ad;
  std::string version = {};  // its CondorVersion, if that is not our usual one
};

class ClaimReply : public PendingReply {
 public:
  ClaimReply(std::weak_ptr<Exchange> exchange, bool wants_slots, bool wants_leftovers)
      : PendingReply(std::move(exchange)), wants_slots_(wants_slots), wants_leftovers_(wants_leftovers) {}

  // Sends the parts that the schedd asked for. The leftovers get LastSlotName here.
  void accept(const std::vector<ClaimedSlot>& slots, const std::optional<ClaimedSlot>& leftovers = {});
  void refuse();

 private:
  bool wants_slots_;
  bool wants_leftovers_;
};

struct ActivationRequest {
  wire::ClaimId claim;
  classad::Ad job;  // ShadowLink::get_job_info() gives the complete one
  wire::Ip peer;
  bool peer_is_local = false;  // it is on this host
};

// The VacateReasonCode of a refused activation.
enum class Refusal {
  no_match = 1027,
  preempted = 1030,
  broken = 1031,
  unclaimed = 1033,
  unknown_claim = 1034
};

class ActivationReply : public PendingReply {
 public:
  ActivationReply(std::weak_ptr<Exchange> exchange, bool wants_reason)
      : PendingReply(std::move(exchange)), wants_reason_(wants_reason) {}

  // Null if the shadow has gone.
  [[nodiscard]] std::unique_ptr<ShadowLink> accept();
  // Costs at least a second: prefer to keep the reply until ready.
  void try_again();
  void refuse(Refusal code, std::string_view reason);

 private:
  bool wants_reason_;
};

enum class Deactivation {
  graceful,        // 403
  forcible,        // 404, which older shadows also send after every job
  job_done,        // 413
  final_transfer,  // 561: graceful, with output sent as at an exit
};

class DeactivationReply : public PendingReply {
 public:
  using PendingReply::PendingReply;
  void send(bool claim_takes_another_job);
};

struct LocateRequest {
  wire::ClaimId claim;
  std::string global_job_id;
  std::string schedd_address;  // if not empty, keep-alives go here from now on
};

struct ReconnectRequest {
  wire::ClaimId claim;
  classad::Ad shadow;  // ShadowIpAddr, ShadowVersion, TransferSocket and TransferKey
};

class ReconnectReply : public PendingReply {
 public:
  using PendingReply::PendingReply;
  // Takes the ad of register_starter_info(). Null if the shadow has gone.
  [[nodiscard]] std::unique_ptr<ShadowLink> accept(const classad::Ad& starter);
  void refuse(std::string_view reason);
};

// condor_now: the claims end, and one new claim gets what the job asks of their resources.
struct CoalesceRequest {
  std::vector<wire::ClaimId> claims;  // at least one
  classad::Ad job;
  wire::Ip peer;
};

class CoalesceReply : public PendingReply {
 public:
  using PendingReply::PendingReply;
  void accept(const ClaimedSlot& slot);
  // With the code EAGAIN, the schedd asks again.
  void refuse(const Error& why);
};

// From a tool that the schedd has let in as the owner of a job.
struct VisitRequest {
  enum class Purpose { tail, ssh };

  Purpose purpose = Purpose::tail;
  wire::ClaimId claim;
  std::string run;  // as CommandHandler::current_run() gave it
  classad::Ad details;
};

class VisitReply : public PendingReply {
 public:
  using PendingReply::PendingReply;
  // Sends the answer, and gives the connection away for what follows. Null if the tool has gone.
  [[nodiscard]] std::unique_ptr<Connection> accept(classad::Ad answer);
  // With the code EAGAIN, the tool may ask again.
  void refuse(const Error& why);
};

// A shadow has a new X.509 proxy for the claim's job. A delegation has yet to prove that it holds the claim.
struct ProxyOffer {
  wire::ClaimId claim;
  std::optional<std::int64_t> copy_bytes;  // of the file that follows; nothing for a delegation
};

class ProxyReply : public PendingReply {
 public:
  using PendingReply::PendingReply;
  // Gives the connection away, before any more is read. Null if the shadow has gone.
  [[nodiscard]] std::unique_ptr<Connection> accept();
};

struct DrainRequest {
  enum class Speed { graceful, quick, fast };
  enum class Then { stay_drained, resume, exit, restart, reconfigure, startd_off };

  Speed speed = Speed::graceful;
  Then then = Then::stay_drained;
  std::string reason;
  std::optional<classad::Expr> check;  // must hold for every slot, or the request fails
  std::optional<classad::Expr> start;  // START while draining
  std::string requester;               // "user@domain at address", for the log
  // Only `agent drain` sets these.
  std::optional<std::int64_t> until;
  bool peaceful = false;
  bool replaces = false;  // a drain that is going on
};

struct VacateRequest {
  std::string slot;  // empty for all
  bool fast = false;
  std::string requester;
};

struct PowerRequest {
  enum class Action {
    startd_off,  // condor_off: end the jobs and withdraw the slots, but go on listening
    startd_on,   // condor_on
    restart,     // condor_restart
    exit,        // condor_off -master
  };
  enum class Speed { peaceful, graceful, fast };

  Action action = Action::startd_off;
  Speed speed = Speed::graceful;
  std::string requester;
};

struct ConfigValue {
  std::string name;  // as it was found, perhaps with a prefix
  std::string value;
  std::string raw_value;  // before macros were expanded
  std::string location;   // "file, line N"
};

// condor_config_val -set, -rset and their opposites.
struct KnobChange {
  std::string name;
  std::optional<std::string> value;  // nothing: unset it
  bool is_persistent = false;
  std::vector<std::string> levels;  // the peer's, such as "ADMINISTRATOR"
  std::string requester;
};

// Gives the next job of the history, or nothing at its end. An empty ad stands for an entry that is not
// shown.
using PastJobs = std::function<Result<std::optional<classad::Ad>>()>;

class CommandHandler {
 public:
  virtual ~CommandHandler() = default;

  virtual void request_claim(ClaimRequest request, ClaimReply reply) = 0;
  virtual void activate_claim(ActivationRequest request, ActivationReply reply) = 0;
  virtual void deactivate_claim(const wire::ClaimId& claim, Deactivation how, DeactivationReply reply) = 0;
  virtual void release_claim(const wire::ClaimId& claim) = 0;
  // The schedd renews the lease.
  virtual void keep_claim_alive(const wire::ClaimId& claim) = 0;
  // The negotiator has given the claim to a schedd.
  virtual void claim_matched(const wire::ClaimId& claim) = 0;
  virtual void suspend_claim(const wire::ClaimId& claim) = 0;
  virtual void continue_claim(const wire::ClaimId& claim) = 0;
  // Succeeds if that job is here. A failure makes the shadow give the job up.
  virtual Result<> locate_job(const LocateRequest& request) = 0;
  virtual void reconnect_job(ReconnectRequest request, ReconnectReply reply) = 0;
  virtual void coalesce(CoalesceRequest request, CoalesceReply reply) = 0;
  // A name that no other run of a job has, of up to 64 letters, digits and signs other than # and ].
  virtual Result<std::string> current_run(const wire::ClaimId& claim) = 0;
  virtual void visit_job(VisitRequest request, VisitReply reply) = 0;
  virtual void renew_proxy(const ProxyOffer& offer, ProxyReply reply) = 0;
  // The claim's next shadow will stage common input. Gives the slot's ad.
  virtual Result<classad::Ad> make_data_slot(const wire::ClaimId& claim) = 0;

  // Gives the id by which the drain can be cancelled.
  virtual Result<std::string> drain(const DrainRequest& request) = 0;
  // An empty id means whichever drain is going on.
  virtual Result<> cancel_drain(const std::string& request_id, const std::string& requester) = 0;
  virtual void vacate(const VacateRequest& request) = 0;
  virtual void reconfigure(const std::string& requester) = 0;
  virtual void power(const PowerRequest& request) = 0;
  // A failure says why the knob is withheld.
  virtual Result<> may_tell_knob(const std::string& name, bool is_administrator) = 0;
  // It takes effect at the next reconfiguration. False if it is refused.
  virtual bool set_knob(const KnobChange& change) = 0;
  virtual void update_machine_ad(const classad::Ad& attributes, const std::string& requester) = 0;
  virtual std::optional<ConfigValue> config_value(const std::string& name) = 0;
  // Every knob that is set, for condor_config_val -dump.
  virtual std::vector<std::string> config_names() = 0;
  virtual Result<PastJobs> past_jobs(bool oldest_first) = 0;
  // By condor_fetchlog's name for it. Fails with the code EINVAL if there is no such log.
  virtual Result<std::string> log_named(const std::string& name) = 0;
};

}  // namespace startd::pool
