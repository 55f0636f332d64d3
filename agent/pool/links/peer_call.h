// One command to a collector or a schedd, on a new session, with one answer.
//
// Destroying the call abandons it. `done` is called once, from the loop, and may destroy the call.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/pool/links/standing_link.h"

namespace startd::pool {

class PeerCall {
 public:
  // Made only once the peer listens, so that it is fresh.
  using Request = std::function<wire::MessageWriter()>;
  using Done = std::function<void(Result<wire::MessageReader>)>;

  PeerCall(LinkContext& context, const std::string& peer, int command, wire::ClientMethods methods,
           Request request, Done done);

 private:
  void on_dialled(Result<Dialled> dialled);
  void finish(Result<wire::MessageReader> answer);

  Request request_;
  Done done_;
  loop::Timer refusal_;
  std::unique_ptr<Dial> dial_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace startd::pool
