// From the files that the keeper has opened to what the handshakes work with.
#pragma once

#include <memory>

#include "agent/pool/auth/token.h"
#include "agent/pool/options.h"

namespace startd::pool {

// What cannot be used is left out, and named in the log.
std::shared_ptr<const wire::Keyring> make_keyring(const Credentials& credentials,
                                                  const SecurityOptions& security);

}  // namespace startd::pool
