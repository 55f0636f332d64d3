// Offers the unclaimed slots straight to one schedd, in place of a negotiator.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/pool/links/peer_call.h"
#include "agent/pool/links/publisher.h"

namespace startd::pool {

class DirectAttach {
 public:
  // Starts at once, and follows the context's options.
  DirectAttach(LinkContext& context, const Publisher& publisher);

 private:
  using Answer = std::function<Result<>(wire::MessageReader&)>;

  void find_schedd();
  void offer_slots(const std::string& address);
  wire::MessageWriter offers() const;
  void call(const std::string& peer, int command, PeerCall::Request request, Answer answer);
  void note(const std::string& problem);

  LinkContext& context_;
  const Publisher& publisher_;
  std::size_t failures_ = 0;  // in a row; they also choose the collector
  std::string last_problem_;
  std::unique_ptr<PeerCall> call_;
  loop::Timer next_round_;
};

}  // namespace startd::pool
