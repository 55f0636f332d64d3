// How this node joins a pool: plain values, filled in from the knobs named beside them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "probes/base/fd.h"
#include "slots/classad/expr.h"

namespace startd::pool {

struct NetworkOptions {
  bool operator==(const NetworkOptions&) const = default;

  std::string host_name;            // FULL_HOSTNAME
  std::string interfaces = "*";     // NETWORK_INTERFACE: names and addresses, with wildcards
  std::uint16_t port = 9618;        // SHARED_PORT_PORT; 0 for any that is free
  bool bind_all_interfaces = true;  // BIND_ALL_INTERFACES; a loopback NETWORK_INTERFACE is never widened
  bool ipv4 = true;                 // ENABLE_IPV4 is not false
  bool ipv6 = true;                 // ENABLE_IPV6 is not false
  bool prefer_ipv4 = true;          // PREFER_IPV4
  std::string forwarding_host;      // TCP_FORWARDING_HOST
  std::string private_network;      // PRIVATE_NETWORK_NAME
  bool port_may_differ = false;     // if `port` is taken, a free one will do
  std::uint16_t lowest_port = 0;    // LOWPORT and HIGHPORT bound a free one; 0: they do not
  std::uint16_t highest_port = 0;
  std::uint16_t lowest_outgoing_port = 0;  // OUT_LOWPORT and OUT_HIGHPORT
  std::uint16_t highest_outgoing_port = 0;
  std::string allowed_servers = "*";  // ALLOW_CLIENT
  std::string denied_servers;         // DENY_CLIENT
};

// ALLOW_<level> and DENY_<level>. Without `allow`, HTCondor's recommended list for the level serves.
struct AccessLists {
  std::optional<std::string> allow;
  std::string deny;
  std::string methods = "FS,IDTOKENS,KERBEROS,SCITOKENS,SSL";  // SEC_<level>_AUTHENTICATION_METHODS
};

struct AccessOptions {
  AccessLists read;
  AccessLists write;
  AccessLists administrator;
  AccessLists negotiator;
  AccessLists daemon;
  AccessLists config;
  AccessLists client;
};

// AUTH_SSL_CLIENT_* or AUTH_SSL_SERVER_*
struct Authorities {
  std::string files;
  std::string folder;
  bool defaults_too = true;
};

struct TlsOptions {
  Authorities of_servers;
  Authorities of_clients;
  bool skips_host_check = false;  // SSL_SKIP_HOST_CHECK
  std::string ciphers;            // AUTH_SSL_CIPHERLIST
  bool takes_proxies = false;     // AUTH_SSL_ALLOW_CLIENT_PROXY
};

struct MapOptions {
  std::string file;             // CERTIFICATE_MAPFILE, for what it includes
  bool has_plain_keys = false;  // CERTIFICATE_MAPFILE_ASSUME_HASH_KEYS
};

struct ScitokensOptions {
  std::vector<std::string> audiences;        // SCITOKENS_SERVER_AUDIENCE
  std::vector<std::string> foreign_issuers;  // SEC_SCITOKENS_FOREIGN_TOKEN_ISSUERS, if they are allowed
  std::string cache_folder;                  // SEC_SCITOKENS_CACHE
};

// KERBEROS_SERVER_*
struct KerberosOptions {
  std::string principal;
  std::string service = "host";
  std::string user;
  bool has_realm_map = false;  // KERBEROS_MAP_FILE is set
};

struct SecurityOptions {
  AccessOptions access;
  std::string trust_domain;                 // TRUST_DOMAIN: the issuer of the tokens that we accept
  std::string uid_domain;                   // UID_DOMAIN: the domain of users whom FS identifies
  std::optional<uid_t> condor_uid;          // this account is "condor" to FS, whatever its name
  std::string claimed_name;                 // SEC_CLAIMTOBE_*
  bool signing_key_is_password = false;     // SEC_TOKEN_POOL_SIGNING_KEY_IS_PASSWORD
  std::string fs_folder = "/tmp";           // FS_LOCAL_DIR
  bool read_needs_authentication = false;   // SEC_READ_AUTHENTICATION is REQUIRED
  bool remote_administration = true;        // SEC_ENABLE_REMOTE_ADMINISTRATION
  std::optional<classad::Expr> revocation;  // SEC_TOKEN_REVOCATION_EXPR
  TlsOptions tls;
  MapOptions map;
  ScitokensOptions scitokens;
  KerberosOptions kerberos;
};

// No knob sets these. They take effect at the start.
struct ServerLimits {
  std::size_t strangers = 1024;                // connections that have proved nothing
  std::chrono::seconds request_time{60};       // from a connection's start to the end of its request
  std::chrono::seconds answer_time{120};       // from there until its answer has been taken
  std::chrono::milliseconds query_time{1000};  // of the CPU, for one query
};

// STARTD_DIRECT_ATTACH_*
struct DirectAttachOptions {
  std::string schedd;  // empty: none
  std::string collector;
  std::string submitter;
  std::chrono::seconds interval{300};
};

struct PoolOptions {
  NetworkOptions network;
  SecurityOptions security;
  std::vector<std::string> collectors;         // COLLECTOR_HOST: "host", "host:port", "host?sock=name"
  std::uint16_t collector_port = 9618;         // COLLECTOR_PORT
  std::chrono::seconds update_interval{300};   // UPDATE_INTERVAL
  std::vector<std::string> brokers;            // CCB_ADDRESS
  std::chrono::seconds broker_heartbeat{300};  // CCB_HEARTBEAT_INTERVAL; 0 for none
  std::string token_folder;                    // SEC_TOKEN_SYSTEM_DIRECTORY, for messages only
  DirectAttachOptions direct_attach;
  ServerLimits limits;
};

struct SecretFile {
  std::string name;  // without its folder; for a signing key, the key's id, such as "POOL"
  std::string content;
};

// The files as they are on the disk.
struct Credentials {
  std::vector<SecretFile> token_files;
  std::vector<SecretFile> signing_keys;
  std::vector<SecretFile> password_files;  // at most one
  std::vector<SecretFile> tls_files;       // certificates, maps and the keytab, each named by its knob
  // Open for appending, if the node has no other credential and may ask for a token.
  std::shared_ptr<const Fd> token_file;
};

}  // namespace startd::pool
