// The remote calls that a running job makes to its shadow.
//
// Calls are made one at a time, in order. `done` gets the shadow's answer, or its refusal, and may be empty.
// If the connection breaks, no `done` is called any more and `on_closed` is called once. Callbacks come from
// the loop, never from inside a call, and may destroy the link; destroying it closes the connection.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/loop/event_loop.h"
#include "agent/pool/links/bookmark.h"
#include "agent/pool/wire/claim_id.h"
#include "agent/pool/wire/message.h"
#include "probes/base/fd.h"

namespace startd::pool {

enum class ExitReason { exited = 100, killed = 102, core_dumped = 103, evicted = 107, not_started = 108 };

// With the code 0, or 1000 and up, the job goes back to the queue instead of on hold.
struct JobFailure {
  std::string reason;
  int hold_code = 0;
  int hold_subcode = 0;
  std::string slot_name;
};

// The file transfer that a shadow made last.
enum class LastTransfer { unknown, input, output };

// To a call that the shadow has carried out. `rest` is what follows the result.
struct RemoteAnswer {
  std::int64_t result = 0;
  wire::MessageReader rest;
};

// The guidance to ask again later, as HTCondor spells it.
inline constexpr std::string_view kRetryGuidance = "RetryReqest";

class ShadowLink {
 public:
  template <typename T = void>
  using Done = std::function<void(Result<T>)>;

  explicit ShadowLink(std::unique_ptr<Connection> connection);
  ~ShadowLink();
  ShadowLink(const ShadowLink&) = delete;
  ShadowLink& operator=(const ShadowLink&) = delete;

  // Descriptors with which a later process can resume() the link, wherever this one dies. They hold its key,
  // and the connection stays open for as long as they do.
  Result<std::vector<Fd>> share();
  // The code EALREADY says that the shadow has been sent the job's end.
  static Result<std::unique_ptr<ShadowLink>> resume(loop::EventLoop& loop, std::vector<Fd> shared);

  void on_closed(std::function<void(const Error&)> callback) { on_closed_ = std::move(callback); }
  // For each answer.
  void wait_at_least(std::chrono::seconds patience);

  // The job's ad, with ClaimId, TransferKey and TransferSocket.
  void get_job_info(Done<classad::Ad> done);
  // HasReconnect and, by default, CondorVersion are added. Give StarterIpAddr, Name, UidDomain and the like.
  void register_starter_info(const classad::Ad& starter, Done<> done = {});
  // Makes the shadow create the session for file transfers; needed before the first, and after a reconnect.
  void get_transfer_session(Done<wire::SharedSession> done);
  void begin_execution(Done<> done = {});
  // Replaces an update that is last in the queue and has no `done`.
  void update_job(const classad::Ad& update, Done<> done = {});
  // Succeeds whatever the shadow makes of the event.
  void notify(const classad::Ad& event, Done<> done = {});
  // A shadow transfers files in a child process. Until it has reaped that child, another transfer makes it
  // abort, so that the job runs again, and job_exit() makes it sleep for a second. This waits until it has,
  // and gives up quietly after half a minute.
  void await_transfer_end(LastTransfer last, std::function<void()> done);
  // Any call that is answered by a result or an errno; `request` begins with its number. With up to 60 KiB
  // each way, it does not keep the link from being resumed.
  void call(wire::MessageWriter request, Done<RemoteAnswer> done);
  // What to do next about common input. `context` has the outcome of the last step.
  void request_guidance(const classad::Ad& context, Done<classad::Ad> done);
  // The job's OAuth tokens. A shadow that lacks one holds the job.
  void get_tokens(Done<RemoteAnswer> done);
  // `request` and the answer are those of wire::Delegation. A shadow that cannot sign it hangs up.
  void get_delegated_proxy(wire::MessageWriter request, Done<RemoteAnswer> done);
  // Writes a line to the job's user log. `done` only says that it was sent.
  void log_text(std::string_view text, Done<> done);
  void job_exit(int wait_status, ExitReason reason, const classad::Ad& update, Done<> done = {});
  // Instead of job_exit(). The shadow does not answer, so `done` only says that all was written.
  void report_failure(const JobFailure& failure, Done<> done = {});

 private:
  enum class Answer { none, bare_result, result_or_errno };

  struct Call {
    int number = 0;
    wire::MessageWriter request;
    Answer answer = Answer::result_or_errno;
    std::function<void(Result<wire::MessageReader>)> done;
  };

  void enqueue(int number, wire::MessageWriter request, Answer answer, Done<> done);
  void enqueue(Call call);
  void ask_about_transfer(LastTransfer last, std::function<void()> done, loop::Duration pause);
  void start_next();
  void expect_long_answer();
  void on_answer(wire::MessageReader answer);
  void complete(Result<wire::MessageReader> answer);
  void close(const Error& why);

  std::unique_ptr<Connection> connection_;
  // A shadow may wait long for a busy schedd. One that is still alive after this will reconnect.
  std::chrono::seconds patience_{1200};
  Bookmark bookmark_;  // has a file once shared
  bool answer_is_noted_ = false;
  std::int64_t last_result_ = 0;
  std::list<Call> calls_;  // the first has been sent
  std::function<void(const Error&)> on_closed_;
  loop::Timer ask_again_;
};

// What register_starter_info() and a reconnect's reply add to the starter's ad.
classad::Ad starter_capabilities();

}  // namespace startd::pool
