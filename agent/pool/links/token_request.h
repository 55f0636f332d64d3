// Asks a collector for a token, as an anonymous client of SSL, and waits for an administrator's approval.
#pragma once

#include <memory>
#include <string>

#include "agent/pool/links/peer_call.h"

namespace startd::pool {

// Once the token is in the context's token file, it asks for the credentials to be read again.
class TokenRequest {
 public:
  TokenRequest(LinkContext& context, std::string collector);

 private:
  void ask();
  Result<> take_answer(Result<wire::MessageReader> message);

  LinkContext& context_;
  std::string collector_;
  std::string client_id_;
  std::string request_id_;  // empty until the collector has the request
  std::string last_problem_;
  std::unique_ptr<PeerCall> call_;
  loop::Timer timer_;
};

}  // namespace startd::pool
