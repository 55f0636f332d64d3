#include "agent/daemon/claims/shadow_session.h"

namespace startd::daemon {
namespace {

classad::Ad event_of_type(std::string_view type) {
  classad::Ad event;
  event.set("EventType", type);
  return event;
}

}  // namespace

ShadowSession::ShadowSession(loop::EventLoop& loop, std::unique_ptr<pool::ShadowLink> link, Events events)
    : loop_(loop), link_(std::move(link)), events_(std::move(events)) {
  link_->on_closed(events_.lost);
}

void ShadowSession::get_job(std::function<void(classad::Ad)> then) {
  link_->get_job_info([events = events_, next = std::move(then)](Result<classad::Ad> job) {
    events.answered();
    job ? next(*std::move(job)) : events.refused(job.error());
  });
}

void ShadowSession::transfer(std::function<void(const wire::SharedSession&)> then) {
  in_turn({true, [this, next = std::move(then)] {
             if (transfer_session_) return next(*transfer_session_);
             link_->get_transfer_session(
                 [this, next, refused = events_.refused](Result<wire::SharedSession> session) {
                   events_.answered();
                   if (!session) return refused(session.error());
                   next(transfer_session_.emplace(*std::move(session)));
                 });
           }});
}

void ShadowSession::announce_start(loop::Duration delay) {
  if (delay > loop::Duration()) delay_ = loop::Timer(loop_, delay, [this] { take_turns(); });
  in_turn({unsettled_ == pool::LastTransfer::input, [this] { link_->begin_execution(); }});
}

void ShadowSession::announce_exit() {
  hurry();
  in_turn({false, [this] { link_->notify(event_of_type("ActivationExecutionExit")); }});
}

void ShadowSession::announce_checkpoint(int number, bool is_saved) {
  classad::Ad event = event_of_type(is_saved ? "SuccessfulCheckpoint" : "FailedCheckpoint");
  event.set("CheckpointNumber", number);
  in_turn({true, [this, event] { link_->notify(event); }});
}

void ShadowSession::update(classad::Ad usage) {
  in_turn({false, [this, ad = std::move(usage)] { link_->update_job(ad, counts_as_contact()); }});
}

void ShadowSession::ping() { link_->notify(event_of_type("AgentPing"), counts_as_contact()); }

void ShadowSession::report_exit(int wait_status, pool::ExitReason reason, classad::Ad update,
                                std::function<void()> done) {
  hurry();
  in_turn({true, [this, wait_status, reason, ad = std::move(update), then = std::move(done)] {
             link_->job_exit(wait_status, reason, ad, [then](const Result<>&) { then(); });
           }});
}

void ShadowSession::report_failure(pool::JobFailure failure, std::function<void()> done) {
  hurry();
  in_turn({false, [this, what = std::move(failure), then = std::move(done)] {
             link_->report_failure(what, [then](const Result<>&) { then(); });
           }});
}

void ShadowSession::in_turn(Turn turn) {
  turns_.push_back(std::move(turn));
  take_turns();
}

void ShadowSession::take_turns() {
  while (!turns_.empty() && !is_asking_ && !delay_.pending()) {
    if (turns_.front().follows_transfer && unsettled_) {
      is_asking_ = true;
      return link_->await_transfer_end(*std::exchange(unsettled_, std::nullopt), [this] {
        is_asking_ = false;
        take_turns();
      });
    }
    const Turn turn = std::move(turns_.front());
    turns_.pop_front();
    turn.speak();
  }
}

void ShadowSession::hurry() { delay_.cancel(); }

pool::ShadowLink::Done<> ShadowSession::counts_as_contact() const {
  return [answered = events_.answered](const Result<>&) { answered(); };
}

}  // namespace startd::daemon
