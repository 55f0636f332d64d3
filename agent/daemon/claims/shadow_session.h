// One connection to a job's shadow, with the order that the shadow needs: it hears of the job's start only
// after the input transfer, of nothing before the start, and of no transfer while it is busy with another.
//
// Callbacks come from the loop and may destroy the session, but for that of transfer().
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "agent/pool/links/shadow_link.h"

namespace startd::daemon {

class ShadowSession {
 public:
  struct Events {
    std::function<void()> answered;  // the submit host is alive
    std::function<void(const Error&)> refused;
    std::function<void(const Error&)> lost;
  };

  ShadowSession(loop::EventLoop& loop, std::unique_ptr<pool::ShadowLink> link, Events events);

  pool::ShadowLink& link() { return *link_; }
  // The session is of no further use.
  std::unique_ptr<pool::ShadowLink> give_link_away() { return std::move(link_); }
  void get_job(std::function<void(classad::Ad)> then);
  // Calls back, perhaps at once, when a transfer may begin.
  void transfer(std::function<void(const wire::SharedSession&)> then);
  // The shadow may not have seen the end of this one yet.
  void note_transfer(pool::LastTransfer last) { unsettled_ = last; }

  void announce_start(loop::Duration delay);
  void announce_exit();
  void announce_checkpoint(int number, bool is_saved);
  void update(classad::Ad usage);
  void ping();
  void report_exit(int wait_status, pool::ExitReason reason, classad::Ad update, std::function<void()> done);
  void report_failure(pool::JobFailure failure, std::function<void()> done);

 private:
  struct Turn {
    bool follows_transfer = false;
    std::function<void()> speak;
  };

  void in_turn(Turn turn);
  void take_turns();
  void hurry();
  pool::ShadowLink::Done<> counts_as_contact() const;

  loop::EventLoop& loop_;
  std::unique_ptr<pool::ShadowLink> link_;
  Events events_;
  std::optional<wire::SharedSession> transfer_session_;
  std::optional<pool::LastTransfer> unsettled_;
  bool is_asking_ = false;  // whether that transfer is over
  std::deque<Turn> turns_;
  loop::Timer delay_;
};

}  // namespace startd::daemon
