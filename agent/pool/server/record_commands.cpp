// Answers condor_history -startd and condor_fetchlog, step by step (query_queue.h).
#include <memory>

#include "agent/pool/auth/handshake_ad.h"
#include "agent/pool/server/command_table.h"
#include "agent/pool/server/exchange.h"
#include "agent/pool/server/query_queue.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "slots/classad/user_maps.h"

namespace startd::pool {
namespace {

// A full history has some 30,000 entries.
constexpr int kHistoryQueryWeight = 5;
// As HISTORY_HELPER_MAX_HISTORY. It bounds the answer that waits in memory for a stranger.
constexpr std::int64_t kMostJobsInAnswer = 10'000;

enum class FetchResult { success, no_such_name, cannot_open, bad_type };

// The ad with a number for its Owner ends the answer.
void end_history(wire::MessageWriter& answer, std::int64_t matches, const Result<>& outcome) {
  constexpr int kNoSuchHistory = 5;
  classad::Ad last;
  last.set("Owner", 0);
  last.set("NumJobMatches", matches);
  if (!outcome) {
    last.set("ErrorCode", kNoSuchHistory);
    last.set("ErrorString", outcome.error().message);
  }
  answer.ad(last);
}

class HistoryQuery {
 public:
  explicit HistoryQuery(CommandCall& call)
      : handler_(call.services.handler), payload_(std::move(call.payload)) {}

  Result<bool> operator()(wire::MessageWriter& answer) {
    const Result<bool> is_over = jobs_ ? offer_next(answer) : start();
    if (is_over && !*is_over) return false;
    end_history(answer, matches_, is_over ? Result<>() : is_over.error());
    return true;
  }

 private:
  Result<bool> start() {
    query_ = TRY(payload_.ad());
    const classad::Ad wishes = wire::literals_of(query_);
    if (!equals_nocase(wishes.string("HistoryRecordSource").value_or("STARTD"), "STARTD"))
      return fail("startd-agent keeps only the history of its jobs");
    projection_ = split(wishes.string("Projection").value_or(""));
    most_matches_ = wishes.integer("NumJobMatches").value_or(-1);
    most_scanned_ = wishes.integer("ScanLimit").value_or(-1);
    jobs_ = TRY(handler_.past_jobs(wishes.boolean("HistoryReadForwards").value_or(false)));
    return false;
  }

  bool holds(std::string_view name, const classad::Ad& job) const {
    const classad::UserMaps none;  // a constraint would let anyone read the site's
    return classad::evaluate(*query_.find(name), &job, nullptr, {.user_maps = &none}).is_true();
  }

  Result<bool> offer_next(wire::MessageWriter& answer) {
    if (matches_ == most_matches_ || scanned_++ == most_scanned_) return true;
    const std::optional<classad::Ad> job = TRY(jobs_());
    if (!job || (query_.contains("Since") && holds("Since", *job))) return true;
    if (job->empty() || (query_.contains("Requirements") && !holds("Requirements", *job))) return false;
    if (matches_ == kMostJobsInAnswer)
      return fail("more than {} jobs match; narrow the query, or use -limit", kMostJobsInAnswer);
    ++matches_;
    answer.ad(projected(*job, projection_));
    return false;
  }

  CommandHandler& handler_;
  wire::MessageReader payload_;
  classad::Ad query_;
  std::vector<std::string> projection_;
  PastJobs jobs_;
  std::int64_t matches_ = 0;
  std::int64_t most_matches_ = -1;
  std::int64_t scanned_ = 0;
  std::int64_t most_scanned_ = -1;
};

// As HTCondor's put_file(), after the result.
void send_fetched(Exchange& exchange, std::string_view content, wire::MessageWriter& last) {
  constexpr std::size_t kPieceBytes = std::size_t{64} << 10;
  constexpr std::int64_t kMarkOfEmptyFile = 666;
  exchange.send(wire::MessageWriter()
                    .integer(static_cast<int>(FetchResult::success))
                    .integer(std::ssize(content))
                    .integer(kPieceBytes));
  if (content.empty()) last.integer(kMarkOfEmptyFile);
  for (std::size_t at = 0; at < content.size(); at += kPieceBytes)
    exchange.send(wire::MessageWriter().bytes(content.substr(at, kPieceBytes)));
}

// In the form that `condor_history -file` reads.
QueryQueue::Step history_file_query(std::weak_ptr<Exchange> exchange, PastJobs jobs) {
  return [to = std::move(exchange), next = std::move(jobs),
          text = std::string()](wire::MessageWriter& answer) mutable -> Result<bool> {
    const std::optional<classad::Ad> job = TRY(next());
    if (!job) send_fetched(*to.lock(), text, answer);
    if (!job || job->empty()) return !job;
    const auto value = [&](std::string_view name) { return job->integer(name).value_or(0); };
    text += fmt::format("{}*** Offset = {} ClusterId = {} ProcId = {} Owner = \"{}\" CompletionDate = {}\n",
                        classad::to_long_form(*job), text.size(), value("ClusterId"), value("ProcId"),
                        printable(job->string("Owner").value_or("")), value("CompletionDate"));
    return false;
  };
}

}  // namespace

Result<> serve_history(CommandCall& call) {
  if (!call.queries.admit_long_answer(call.exchange)) {
    end_history(
        call.answer, 0,
        fail("the node is answering {} other history queries; try again", QueryQueue::kMaxLongAnswers));
    return {};
  }
  return call.queries.add(std::move(call.exchange), HistoryQuery(call), kHistoryQueryWeight);
}

Result<> serve_fetch_log(CommandCall& call) {
  constexpr std::int64_t kPlainLog = 0;
  constexpr std::int64_t kHistoryLog = 1;
  const std::int64_t type = TRY(call.payload.integer());
  const std::string name = TRY(call.payload.string());
  const auto refuse = [&](FetchResult why) {
    call.answer.integer(static_cast<int>(why));
    return Result<>();
  };
  if (type == kHistoryLog && name == "STARTD_HISTORY") {
    Result<PastJobs> jobs = call.services.handler.past_jobs(true);
    if (!jobs) return refuse(FetchResult::cannot_open);
    QueryQueue::Step step = history_file_query(call.exchange, *std::move(jobs));
    return call.queries.add(std::move(call.exchange), std::move(step), kHistoryQueryWeight);
  }
  if (type != kPlainLog) return refuse(FetchResult::bad_type);
  const Result<std::string> content = call.services.handler.log_named(name);
  if (!content)
    return refuse(content.error().code == EINVAL ? FetchResult::no_such_name : FetchResult::cannot_open);
  send_fetched(*call.exchange.lock(), *content, call.answer);
  return {};
}

}  // namespace startd::pool
