#include "agent/daemon/claims/visits.h"

#include "agent/job/transfer/transfer_link.h"
#include "agent/pool/wire/crypto.h"

namespace startd::daemon {
namespace {

constexpr std::chrono::seconds kVisitPatience{120};

// The tool reads nothing of a longer line.
std::string base64_lines(std::string_view bytes) {
  constexpr std::size_t kBytesPerLine = 48;
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += kBytesPerLine)
    text += wire::to_base64(bytes.substr(at, kBytesPerLine)) + "\n";
  return text;
}

}  // namespace

void Visits::begin(Supervision& supervision, const Fields& errand, root::HelperKind helper,
                   pool::VisitReply reply, std::function<Result<>(Place, const Fields&)> answer) {
  if (visits_.size() >= kMaxVisits) return reply.refuse({"the job has too many visitors at once", EAGAIN});
  const auto visit = visits_.insert(visits_.end(), Visit{std::move(reply)});
  visit->errand = std::make_unique<ErrandCall>(
      loop_, supervision, errand, ErrandCall::Terms{kVisitPatience, helper},
      [this, visit, then = std::move(answer)](const Result<Fields>& outcome) {
        const Result<> answered = outcome ? then(visit, *outcome) : outcome.error();
        // A file that is missing may yet be written.
        if (!answered)
          visit->reply.refuse({answered.error().message, answered.error().code == ENOENT ? EAGAIN : 0});
        if (!visit->connection) visits_.erase(visit);
      });
}

void Visits::tail(Supervision& supervision, job::Tail tail, const job::JobSite& site,
                  pool::VisitReply reply) {
  const Fields errand = tail.errand(site);
  begin(supervision, errand, root::HelperKind::plain, std::move(reply),
        [this, asked = std::move(tail)](Place visit, const Fields& answer) mutable -> Result<> {
          TRY(asked.take_answer(answer));
          send_pieces(visit, asked);
          return {};
        });
}

void Visits::send_pieces(Place visit, const job::Tail& tail) {
  std::vector<classad::Expr> labels;
  std::vector<classad::Expr> offsets;
  for (const job::Tail::Piece& piece : tail.pieces) {
    labels.push_back(piece.label);
    offsets.emplace_back(piece.offset);
  }
  classad::Ad answer;
  answer.set("TransferFiles", classad::Expr(std::move(labels)));
  answer.set("TransferOffsets", classad::Expr(std::move(offsets)));
  visit->connection = visit->reply.accept(std::move(answer));
  if (!visit->connection) return;

  pool::Connection& tool = *visit->connection;
  tool.handle({}, [this, visit](const Error&) { visits_.erase(visit); });
  // The mark of an empty file is no message of its own: it begins the next one.
  wire::MessageWriter next;
  for (const job::Tail::Piece& piece : tail.pieces) {
    tool.send(std::exchange(next, wire::MessageWriter())
                  .integer(std::ssize(piece.bytes))
                  .integer(job::transfer::kChunkBytes));
    if (piece.bytes.empty()) next.integer(job::transfer::kEmptyFileMark);
    for (std::size_t at = 0; at < piece.bytes.size(); at += job::transfer::kChunkBytes)
      tool.send(
          wire::MessageWriter().bytes(std::string_view(piece.bytes).substr(at, job::transfer::kChunkBytes)));
  }
  tool.send(next.integer(std::ssize(tail.pieces)));
  tool.set_deadline(kVisitPatience);
  tool.when_sent([this, visit] { visits_.erase(visit); });
}

void Visits::ssh(Supervision& supervision, const job::SshSession& session, pool::VisitReply reply) {
  begin(supervision, session.errand(), root::HelperKind::guest, std::move(reply),
        [](Place visit, const Fields& keys) -> Result<> {
          classad::Ad answer;
          answer.set("RemoteUser", keys.text("user"));
          answer.set("SSHPublicServerKey", base64_lines(keys.text("host_key")));
          answer.set("SSHPrivateClientKey", base64_lines(keys.text("client_key")));
          // Given away in this turn of the loop, before any of ssh's own bytes could be read here.
          const std::unique_ptr<pool::Connection> tool = visit->reply.accept(std::move(answer));
          if (!tool || tool->unsent_bytes() > 0) return fail("the tool has gone");
          Fd connection = Fd::copy_of(tool->fd());
          if (connection) visit->errand->hand_over(std::move(connection));
          return {};
        });
}

}  // namespace startd::daemon
