#include "agent/daemon/claims/ticket_call.h"

#include "agent/daemon/pool_options.h"

namespace startd::daemon {

TicketCall::TicketCall(const Services& services, Request request, Done done)
    : services_(services), request_(std::move(request)), done_(std::move(done)) {
  ask_desk(Fields().add("act", "get").add_flag("is_new", request_.is_new));
}

void TicketCall::ask_desk(Fields question) {
  Result<Channel> channel = ask_ticket_desk(services_, question.add("user", request_.user));
  if (!channel) {
    refusal_ = loop::Timer(services_.loop, {}, [this, why = channel.error()] { finish(why); });
    return;
  }
  desk_ = std::make_unique<loop::AsyncChannel>(
      services_.loop, *std::move(channel),
      [this](const ChannelMessage& answer) { on_desk_answer(answer.fields); },
      [this](const Error&) { finish(fail("the process that reads them ended without an answer")); });
}

void TicketCall::on_desk_answer(const Fields& answer) {
  if (answer.has("error")) return finish(Error{answer.text("error")});
  if (answer.has("tickets")) return finish(answer.text("tickets"));
  desk_.reset();
  const config::Settings& settings = services_.node.settings;
  shadow_ = pool::ScheddCall::kerberos_credential(
      services_.loop, network_options(settings), request_.shadow, request_.claim, request_.user,
      settings.jobs.uid_domain, [this](const Result<std::string>& credential) { on_credential(credential); });
}

void TicketCall::on_credential(const Result<std::string>& credential) {
  if (credential) return ask_desk(Fields().add("act", "store").add("credential", *credential));
  // That is how a shadow says no.
  if (credential.error().code == EPIPE)
    return finish(Error{"the access point has no credential of " + printable(request_.user), ENOKEY});
  finish(Error{credential.error().message, ECOMM});
}

void TicketCall::finish(Result<std::string> tickets) {
  desk_.reset();
  std::exchange(done_, nullptr)(std::move(tickets));
}

}  // namespace startd::daemon
