// Names of addresses, from DNS. These block, so call them in the background.
#pragma once

#include <string>

#include "agent/pool/wire/address.h"

namespace startd::pool {

bool resolves_to(const std::string& name, const wire::Ip& ip);
// The name that an address claims, if that name leads back to the address; otherwise empty.
std::string host_name_of(const wire::Ip& ip);

}  // namespace startd::pool
