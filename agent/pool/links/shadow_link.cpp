#include "agent/pool/links/shadow_link.h"

#include "agent/pool/connection.h"
#include "probes/base/version.h"
#include "slots/classad/ad_text.h"

namespace startd::pool {
namespace {

using wire::MessageReader;
using wire::MessageWriter;

constexpr int kGetJobInfo = -63;
constexpr int kJobExit = -65;
constexpr int kRegisterStarterInfo = -77;
constexpr int kBeginExecution = -78;
constexpr int kRegisterJobInfo = -81;
constexpr int kUserLog = 284;
constexpr int kGetSessionInfo = 288;
constexpr int kGetCreds = 302;
constexpr int kGetDelegatedProxy = 303;
constexpr int kEventNotification = 304;
constexpr int kRequestGuidance = 305;
// These two stand for other numbers, in the bookmark.
constexpr int kAnyCall = 10000;
constexpr int kUserLogText = 10001;

constexpr int kGenericEvent = 8;
constexpr int kRemoteErrorEvent = 21;

bool may_have_long_answer(int call) { return call == kGetJobInfo || call == kAnyCall; }

constexpr std::chrono::microseconds kFirstTransferPause{500};
constexpr std::string_view kTransferringInput = "TransferringInput";
constexpr std::string_view kTransferringOutput = "TransferringOutput";

// The shadow sets these attributes to true when its child moves the first file, and to false when it reaps
// the child. One that transfers without a child never sets them.
loop::Duration longest_transfer_pause(const classad::Ad& job, LastTransfer last) {
  const std::optional<bool> input = job.boolean(kTransferringInput);
  const std::optional<bool> output = job.boolean(kTransferringOutput);
  if (input.value_or(false) || output.value_or(false)) return std::chrono::seconds(20);
  const bool has_ended = last == LastTransfer::unknown || (last == LastTransfer::input ? input : output);
  return std::chrono::seconds(has_ended ? 0 : 1);
}

MessageWriter call_of(int number) { return MessageWriter().integer(number); }

Result<classad::Ad> read_job(Result<MessageReader> answer) { return TRY(std::move(answer)).job_ad(); }

// Parsing the rest of the job's ad would be most of the cost of asking.
Result<classad::Ad> read_transfer_flags(Result<MessageReader> answer) {
  MessageReader values = TRY(std::move(answer));
  classad::Ad flags;
  for (std::int64_t left = TRY(values.integer()); left > 0; --left) {
    const std::string_view line = TRY(values.ad_line());
    if (!line.starts_with("Transferring")) continue;
    classad::Attribute flag = TRY(classad::parse_attribute(line));
    if (flag.name == kTransferringInput || flag.name == kTransferringOutput)
      flags.set(flag.name, std::move(flag.expr));
  }
  return flags;
}

Result<wire::SharedSession> read_transfer_session(Result<MessageReader> answer) {
  MessageReader values = TRY(std::move(answer));
  for (int skipped = 0; skipped < 3; ++skipped) TRY(values.string());  // the claim's own session
  std::string id = TRY(values.string());
  TRY(values.string());  // its options
  return wire::SharedSession{std::move(id), TRY(values.string())};
}

}  // namespace

classad::Ad starter_capabilities() {
  classad::Ad ad;
  ad.set("CondorVersion", condor_version());
  ad.set("HasReconnect", true);
  return ad;
}

ShadowLink::ShadowLink(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {
  connection_->framer().admit_job_ads();
  connection_->handle([this](MessageReader answer) { on_answer(std::move(answer)); },
                      [this](const Error& why) { close(why); });
}

ShadowLink::~ShadowLink() = default;

Result<std::vector<Fd>> ShadowLink::share() {
  if (!connection_) return fail("the connection is closed");
  bookmark_ = TRY(make_bookmark());
  if (calls_.empty()) place_bookmark(bookmark_, *connection_, 0, 0);
  std::vector<Fd> shared;
  for (const int fd : {connection_->fd(), bookmark_.file.get()}) {
    if (!shared.emplace_back(Fd::copy_of(fd))) return fail_errno("cannot copy a descriptor");
  }
  return shared;
}

Result<std::unique_ptr<ShadowLink>> ShadowLink::resume(loop::EventLoop& loop, std::vector<Fd> shared) {
  if (shared.size() != 2) return fail("no connection was kept");
  Bookmark bookmark{std::move(shared[1])};
  const Resumption at = TRY(read_bookmark(bookmark, shared[0]));
  if (at.last_call == kJobExit || at.last_call == kUserLog) return Error{"the job is reported", EALREADY};
  if (may_have_long_answer(at.last_call) && at.assumes_short_answer)
    return fail("the connection was left in the middle of a long answer");
  if (at.last_call == kGetDelegatedProxy)
    return fail("the connection was left in the middle of a delegation");
  auto link = std::make_unique<ShadowLink>(std::make_unique<Connection>(loop, std::move(shared[0])));
  link->connection_->resume(at.cipher);
  link->bookmark_ = std::move(bookmark);
  if (at.awaits_answer && at.last_call != kUserLogText) {
    link->calls_.push_back({at.last_call, MessageWriter(), Answer::bare_result});
    link->connection_->set_deadline(link->patience_);
    if (may_have_long_answer(at.last_call)) link->expect_long_answer();
  }
  return link;
}

void ShadowLink::wait_at_least(std::chrono::seconds patience) {
  patience_ = std::max(patience_, patience);
  if (connection_ && !calls_.empty()) connection_->set_deadline(patience_);
}

void ShadowLink::get_job_info(Done<classad::Ad> done) {
  enqueue({.number = kGetJobInfo,
           .request = call_of(kGetJobInfo),
           .done = [report = std::move(done)](auto answer) {
             if (report) report(read_job(std::move(answer)));
           }});
}

void ShadowLink::register_starter_info(const classad::Ad& starter, Done<> done) {
  enqueue(kRegisterStarterInfo, call_of(kRegisterStarterInfo).ad(starter_capabilities(), starter),
          Answer::result_or_errno, std::move(done));
}

void ShadowLink::get_transfer_session(Done<wire::SharedSession> done) {
  enqueue({.number = kGetSessionInfo,
           .request = call_of(kGetSessionInfo).string("").string(""),
           .done = [report = std::move(done)](auto answer) {
             if (report) report(read_transfer_session(std::move(answer)));
           }});
}

void ShadowLink::begin_execution(Done<> done) {
  enqueue(kBeginExecution, call_of(kBeginExecution), Answer::result_or_errno, std::move(done));
}

void ShadowLink::update_job(const classad::Ad& update, Done<> done) {
  if (calls_.size() > 1 && calls_.back().number == kRegisterJobInfo && !calls_.back().done) calls_.pop_back();
  enqueue(kRegisterJobInfo, call_of(kRegisterJobInfo).ad(update), Answer::result_or_errno, std::move(done));
}

void ShadowLink::notify(const classad::Ad& event, Done<> done) {
  enqueue(kEventNotification, call_of(kEventNotification).ad(event), Answer::bare_result, std::move(done));
}

void ShadowLink::await_transfer_end(LastTransfer last, std::function<void()> done) {
  ask_about_transfer(last, std::move(done), kFirstTransferPause);
}

// Only jobs with chirp may ask for single attributes, so this fetches the whole ad again.
void ShadowLink::ask_about_transfer(LastTransfer last, std::function<void()> done, loop::Duration pause) {
  const auto on_answer = [this, last, then = std::move(done), pause](Result<MessageReader> answer) {
    const Result<classad::Ad> flags = read_transfer_flags(std::move(answer));
    if (!flags || pause > longest_transfer_pause(*flags, last)) return then();
    ask_again_ = loop::Timer(connection_->loop(), pause,
                             [this, last, then, pause] { ask_about_transfer(last, then, 2 * pause); });
  };
  enqueue({.number = kGetJobInfo, .request = call_of(kGetJobInfo), .done = on_answer});
}

void ShadowLink::call(MessageWriter request, Done<RemoteAnswer> done) {
  enqueue({.number = kAnyCall,
           .request = std::move(request),
           .done = [this, report = std::move(done)](Result<MessageReader> rest) {
             if (!report) return;
             rest ? report(RemoteAnswer{last_result_, *std::move(rest)}) : report(rest.error());
           }});
}

void ShadowLink::request_guidance(const classad::Ad& context, Done<classad::Ad> done) {
  classad::Ad request;
  request.set("RequestType", "JobSetup");
  request.set("HasCommonFilesTransfer", 2);
  request.set("ContextAd", classad::Expr(context));
  call(call_of(kRequestGuidance).ad(request), [report = std::move(done)](Result<RemoteAnswer> answer) {
    report(answer ? answer->rest.job_ad() : answer.error());  // it may list many files
  });
}

void ShadowLink::get_tokens(Done<RemoteAnswer> done) { call(call_of(kGetCreds).string(""), std::move(done)); }

// The shadow goes by the job's own path and lifetime, unless we ask for an earlier end.
void ShadowLink::get_delegated_proxy(MessageWriter request, Done<RemoteAnswer> done) {
  enqueue(kGetDelegatedProxy, call_of(kGetDelegatedProxy).string("").integer(INT64_MAX), Answer::none, {});
  call(std::move(request), std::move(done));
}

void ShadowLink::log_text(std::string_view text, Done<> done) {
  classad::Ad event;
  event.set("MyType", "GenericEvent");
  event.set("EventTypeNumber", kGenericEvent);
  event.set("Info", text);
  enqueue(kUserLogText, call_of(kUserLog).ad(event), Answer::none, std::move(done));
}

void ShadowLink::job_exit(int wait_status, ExitReason reason, const classad::Ad& update, Done<> done) {
  enqueue(kJobExit, call_of(kJobExit).integer(wait_status).integer(static_cast<int>(reason)).ad(update),
          Answer::result_or_errno, std::move(done));
}

void ShadowLink::report_failure(const JobFailure& failure, Done<> done) {
  classad::Ad event;
  event.set("MyType", "RemoteErrorEvent");
  event.set("EventTypeNumber", kRemoteErrorEvent);
  event.set("Daemon", "starter");
  event.set("ExecuteHost", failure.slot_name);
  event.set("ErrorMsg", failure.reason);
  event.set("CriticalError", 1);
  event.set("HoldReasonCode", failure.hold_code);
  event.set("HoldReasonSubCode", failure.hold_subcode);
  enqueue(kUserLog, call_of(kUserLog).ad(event), Answer::none, std::move(done));
}

void ShadowLink::enqueue(int number, MessageWriter request, Answer answer, Done<> done) {
  Call call{number, std::move(request), answer};
  if (done) {
    call.done = [report = std::move(done)](const auto& values) {
      report(values ? Result<>() : values.error());
    };
  }
  enqueue(std::move(call));
}

void ShadowLink::enqueue(Call call) {
  if (!connection_) return;
  calls_.push_back(std::move(call));
  if (calls_.size() == 1) start_next();
}

void ShadowLink::start_next() {
  if (calls_.empty()) return connection_->clear_deadline();
  connection_->set_deadline(patience_);
  if (bookmark_.file)
    place_bookmark(bookmark_, *connection_, calls_.front().number, calls_.front().request.data().size());
  if (bookmark_.file && may_have_long_answer(calls_.front().number)) expect_long_answer();
  connection_->send(std::exchange(calls_.front().request, MessageWriter()));
  if (calls_.front().answer == Answer::none) connection_->when_sent([this] { complete(MessageReader("")); });
}

void ShadowLink::expect_long_answer() {
  connection_->read_next_whole([this](wire::MessageExtent answer) {
    note_answer(bookmark_, answer);
    answer_is_noted_ = true;
  });
}

void ShadowLink::on_answer(MessageReader answer) {
  const auto result = answer.integer();
  if (calls_.empty() || calls_.front().answer == Answer::none || !result) {
    return close(fail("the shadow spoke out of turn"));
  }
  last_result_ = *result;
  if (*result >= 0 || calls_.front().answer == Answer::bare_result) return complete(std::move(answer));
  const auto code = static_cast<int>(answer.integer().value_or(0));
  complete(system_error(code, fmt::format("the shadow refused call {}", calls_.front().number)));
}

void ShadowLink::complete(Result<MessageReader> answer) {
  const auto done = std::move(calls_.front().done);
  const bool was_too_long =
      may_have_long_answer(calls_.front().number) && !std::exchange(answer_is_noted_, false);
  calls_.pop_front();
  if (bookmark_.file && was_too_long) place_bookmark(bookmark_, *connection_, 0, 0);
  start_next();
  if (done) done(std::move(answer));
}

void ShadowLink::close(const Error& why) {
  const std::list<Call> dropped = std::exchange(calls_, {});
  connection_.reset();
  ask_again_.cancel();
  if (const auto report = std::exchange(on_closed_, {})) report(why);
}

}  // namespace startd::pool
