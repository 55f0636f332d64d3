#include "agent/pool/auth/kerberos.h"

#include <krb5.h>
#include <sys/mman.h>

#include "probes/base/files.h"
#include "probes/base/shared_library.h"
#include "probes/base/text.h"

namespace startd::wire {

struct Libkrb5 : SharedLibrary {
  Libkrb5() : SharedLibrary("libkrb5.so.3") {}

  LIBRARY_FUNCTION(krb5_auth_con_free);
  LIBRARY_FUNCTION(krb5_free_ap_rep_enc_part);
  LIBRARY_FUNCTION(krb5_free_context);
  LIBRARY_FUNCTION(krb5_free_cred_contents);
  LIBRARY_FUNCTION(krb5_free_data_contents);
  LIBRARY_FUNCTION(krb5_free_error_message);
  LIBRARY_FUNCTION(krb5_free_principal);
  LIBRARY_FUNCTION(krb5_free_ticket);
  LIBRARY_FUNCTION(krb5_free_unparsed_name);
  LIBRARY_FUNCTION(krb5_get_error_message);
  LIBRARY_FUNCTION(krb5_get_init_creds_keytab);
  LIBRARY_FUNCTION(krb5_init_context);
  LIBRARY_FUNCTION(krb5_kt_close);
  LIBRARY_FUNCTION(krb5_kt_resolve);
  LIBRARY_FUNCTION(krb5_mk_rep);
  LIBRARY_FUNCTION(krb5_mk_req_extended);
  LIBRARY_FUNCTION(krb5_parse_name);
  LIBRARY_FUNCTION(krb5_rd_rep);
  LIBRARY_FUNCTION(krb5_rd_req);
  LIBRARY_FUNCTION(krb5_sname_to_principal);
  LIBRARY_FUNCTION(krb5_unparse_name);
};

namespace {

const Libkrb5& libkrb5() {
  static const Libkrb5 library;
  return library;
}

krb5_data kerberos_data(std::string& bytes) {
  return {.magic = 0, .length = static_cast<unsigned>(bytes.size()), .data = bytes.data()};
}

}  // namespace

// Owns all that the library makes for one connection.
struct KerberosSession {
  KerberosSession() = default;
  KerberosSession(const KerberosSession&) = delete;
  KerberosSession& operator=(const KerberosSession&) = delete;

  ~KerberosSession() {
    if (context == nullptr) return;
    if (exchange != nullptr) lib.krb5_auth_con_free(context, exchange);
    if (keytab != nullptr) lib.krb5_kt_close(context, keytab);
    lib.krb5_free_principal(context, own);
    lib.krb5_free_principal(context, service);
    lib.krb5_free_cred_contents(context, &credentials);
    lib.krb5_free_ticket(context, ticket);
    lib.krb5_free_data_contents(context, &message);
    lib.krb5_free_context(context);
  }

  // The library takes a keytab only by name, and this process cannot open the real one.
  Result<> open(const std::string& keytab_content) {
    TRY(lib.loaded());
    TRY(check(lib.krb5_init_context(&context), "cannot read the Kerberos configuration"));
    keytab_copy.reset(memfd_create("keytab", MFD_CLOEXEC));
    if (!keytab_copy) return fail_errno("cannot hold the keytab in memory");
    TRY(write_all(keytab_copy.get(), keytab_content));
    return check(lib.krb5_kt_resolve(context, ("FILE:" + keytab_path()).c_str(), &keytab),
                 "cannot open the keytab");
  }

  std::string keytab_path() const { return fmt::format("/proc/self/fd/{}", keytab_copy.get()); }

  Result<> check(krb5_error_code code, std::string_view what) const {
    if (code == 0) return {};
    const char* const text = lib.krb5_get_error_message(context, code);
    std::string why = text;
    lib.krb5_free_error_message(context, text);
    if (const std::size_t start = why.find(keytab_path()); start != std::string::npos)
      why.replace(start, keytab_path().size(), "KERBEROS_SERVER_KEYTAB");
    return fail("{}: {}", what, printable(why.substr(0, kMaxProvedNameBytes)));
  }

  Result<std::string> name_of(krb5_const_principal principal) const {
    char* text = nullptr;
    TRY(check(lib.krb5_unparse_name(context, principal, &text), "cannot spell a principal"));
    std::string name = text;
    lib.krb5_free_unparsed_name(context, text);
    return name;
  }

  const Libkrb5& lib = libkrb5();
  Fd keytab_copy;
  krb5_context context = nullptr;
  krb5_keytab keytab = nullptr;
  krb5_auth_context exchange = nullptr;
  krb5_principal own = nullptr;
  krb5_principal service = nullptr;
  krb5_creds credentials{};
  krb5_ticket* ticket = nullptr;
  krb5_data message{};
};

Result<KerberosTicket> KerberosTicket::get(const KerberosSettings& settings, const std::string& host) {
  KerberosTicket made;
  made.session_ = std::make_shared<KerberosSession>();
  KerberosSession& session = *made.session_;
  TRY(session.open(settings.keytab));
  const Libkrb5& lib = session.lib;
  const KerberosNames& names = settings.names;
  const auto service_on = [&](const char* name, krb5_principal* principal) {
    return lib.krb5_sname_to_principal(session.context, name, names.service.c_str(), KRB5_NT_SRV_HST,
                                       principal);
  };
  TRY(session.check(names.own_principal.empty()
                        ? service_on(nullptr, &session.own)
                        : lib.krb5_parse_name(session.context, names.own_principal.c_str(), &session.own),
                    "cannot tell our own principal"));
  TRY(session.check(service_on(host.c_str(), &session.service), "cannot tell the server's principal"));
  const std::string wanted = TRY(session.name_of(session.service));
  const std::string own = TRY(session.name_of(session.own));
  TRY(session.check(lib.krb5_get_init_creds_keytab(session.context, &session.credentials, session.own,
                                                   session.keytab, 0, wanted.c_str(), nullptr),
                    fmt::format("{} gets no ticket for {}", printable(own), printable(wanted))));
  TRY(session.check(lib.krb5_mk_req_extended(session.context, &session.exchange,
                                             AP_OPTS_MUTUAL_REQUIRED | AP_OPTS_USE_SUBKEY, nullptr,
                                             &session.credentials, &session.message),
                    "cannot use the ticket"));
  made.request_.assign(session.message.data, session.message.length);
  made.client_ = TRY(session.name_of(session.credentials.client));
  made.server_ = TRY(session.name_of(session.credentials.server));
  return made;
}

Result<> KerberosTicket::check_reply(std::string reply) const {
  const krb5_data data = kerberos_data(reply);
  krb5_ap_rep_enc_part* content = nullptr;
  TRY(session_->check(session_->lib.krb5_rd_rep(session_->context, session_->exchange, &data, &content),
                      fmt::format("the peer does not prove that it is {}", printable(server_))));
  session_->lib.krb5_free_ap_rep_enc_part(session_->context, content);
  return {};
}

Result<KerberosCaller> accept_kerberos_request(const KerberosSettings& settings, std::string request) {
  KerberosSession session;
  TRY(session.open(settings.keytab));
  const krb5_data data = kerberos_data(request);
  // An exchange that the library starts by itself uses its replay cache.
  TRY(session.check(session.lib.krb5_rd_req(session.context, &session.exchange, &data, nullptr,
                                            session.keytab, nullptr, &session.ticket),
                    "its ticket is not accepted"));
  TRY(session.check(session.lib.krb5_mk_rep(session.context, session.exchange, &session.message),
                    "cannot answer its ticket"));
  const krb5_enc_tkt_part& ticket = *session.ticket->enc_part2;
  std::string principal = TRY(session.name_of(ticket.client));
  return KerberosCaller{std::move(principal),
                        {session.message.data, session.message.length},
                        static_cast<std::uint32_t>(ticket.times.endtime)};
}

}  // namespace startd::wire
