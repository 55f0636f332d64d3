// KERBEROS: what MIT's library does for it. The first call loads the library, and any may block.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "agent/pool/auth/identity_map.h"
#include "probes/base/result.h"

namespace startd::wire {

// What each message starts with (condor_io/condor_auth_kerberos.cpp).
inline constexpr std::int64_t kKerberosAbort = -1;
inline constexpr std::int64_t kKerberosDeny = 0;
inline constexpr std::int64_t kKerberosGrant = 1;
inline constexpr std::int64_t kKerberosMutual = 3;
inline constexpr std::int64_t kKerberosProceed = 4;

struct KerberosSettings {
  std::string keytab;  // the file's content; empty: no KERBEROS
  KerberosNames names;
};

// A client's ticket for one connection.
class KerberosTicket {
 public:
  // Asks the KDC for the service on `host`, with our own key.
  static Result<KerberosTicket> get(const KerberosSettings& settings, const std::string& host);

  const std::string& request() const { return request_; }
  const std::string& client() const { return client_; }
  const std::string& server() const { return server_; }
  // Whether the server has shown that it has the service's key. Does not block.
  Result<> check_reply(std::string reply) const;

 private:
  std::shared_ptr<struct KerberosSession> session_;
  std::string request_;
  std::string client_;
  std::string server_;
};

struct KerberosCaller {
  std::string principal;
  std::string reply;
  std::int64_t expires = 0;
};

// A server's check of a request, which may be for any key in the keytab. It takes each request once.
Result<KerberosCaller> accept_kerberos_request(const KerberosSettings& settings, std::string request);

}  // namespace startd::wire
