// One message to a claim's schedd or shadow, on the claim's own session.
//
// Destroying the call abandons it. `done` is called once, from the loop, and may destroy the call.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "agent/loop/event_loop.h"
#include "agent/pool/options.h"
#include "agent/pool/wire/claim_id.h"
#include "slots/classad/ad.h"

namespace startd::pool {

struct AliveAnswer {
  bool claim_is_known = false;  // if not, end the claim
  std::chrono::seconds interval{0};
};

class ScheddCall {
 public:
  ScheddCall() = default;

  // A failure, unlike an unknown claim, is no reason to end the claim before its lease does.
  [[nodiscard]] static ScheddCall alive(loop::EventLoop& loop, const NetworkOptions& network,
                                        std::string_view schedd_address, const wire::ClaimId& claim,
                                        std::function<void(Result<AliveAnswer>)> done);
  // Whether the schedd still takes the job to be running. If not, no shadow will come back for it.
  [[nodiscard]] static ScheddCall job_is_running(loop::EventLoop& loop, const NetworkOptions& network,
                                                 std::string_view schedd_address, const wire::ClaimId& claim,
                                                 const classad::Ad& job,
                                                 std::function<void(Result<bool>)> done);
  [[nodiscard]] static ScheddCall release(loop::EventLoop& loop, const NetworkOptions& network,
                                          std::string_view schedd_address, const wire::ClaimId& claim,
                                          std::function<void(Result<>)> done);
  // What the shadow has stored for the user, for the site's credential monitor. One that has none hangs up.
  [[nodiscard]] static ScheddCall kerberos_credential(loop::EventLoop& loop, const NetworkOptions& network,
                                                      std::string_view shadow_address,
                                                      const wire::ClaimId& claim, std::string_view user,
                                                      std::string_view domain,
                                                      std::function<void(Result<std::string>)> done);

 private:
  class State;
  explicit ScheddCall(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace startd::pool
