// Gets a job's Kerberos tickets from the site's credential monitor, and for that first from the shadow.
//
// `done` is called once, from the loop, and may destroy the call.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/daemon/services.h"
#include "agent/loop/async_channel.h"
#include "agent/pool/links/schedd_call.h"

namespace startd::daemon {

class TicketCall {
 public:
  struct Request {
    std::string user;
    std::string shadow;  // its address
    wire::ClaimId claim;
    bool is_new = false;  // the job is about to start
  };
  // A failure has the code ENOKEY if the access point has nothing for the user, and ECOMM if it cannot be
  // asked.
  using Done = std::function<void(Result<std::string>)>;

  TicketCall(const Services& services, Request request, Done done);

 private:
  void ask_desk(Fields question);
  void on_desk_answer(const Fields& answer);
  void on_credential(const Result<std::string>& credential);
  void finish(Result<std::string> tickets);

  const Services& services_;
  Request request_;
  Done done_;
  std::unique_ptr<loop::AsyncChannel> desk_;
  pool::ScheddCall shadow_;
  loop::Timer refusal_;
};

}  // namespace startd::daemon
