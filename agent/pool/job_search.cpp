#include "agent/pool/job_search.h"

#include <algorithm>
#include <limits>
#include <list>
#include <numeric>

#include "agent/pool/keyring_setup.h"
#include "agent/pool/links/peer_call.h"
#include "agent/pool/wire/commands.h"
#include "probes/base/text.h"

namespace startd::pool {
namespace {

constexpr std::chrono::seconds kSearchStepLimit{10};
constexpr std::size_t kMostScheddsSearched = 200;
constexpr std::int64_t kHighestProcess = std::numeric_limits<std::int32_t>::max();

class JobSearcher {
 public:
  JobSearcher(const PoolOptions& options, const Credentials& credentials, bool may_ask_in_clear)
      : context_{.loop = loop_, .options = options, .keyring = make_keyring(credentials, options.security)},
        may_ask_in_clear_(may_ask_in_clear) {}

  JobSearch run(const JobName& job) && {
    if (job.schedd.starts_with('<')) {
      schedds_[job.schedd] = job.schedd;
    } else {
      find_schedds(job.schedd);
    }
    for (const auto& [name, address] : schedds_) {
      Hunt& hunt =
          hunts_.emplace_back(Hunt{name, address, job.cluster, std::max<std::int64_t>(job.process, 0)});
      ask_for_job(hunt, job.process < 0 ? kHighestProcess : job.process);
    }
    await_answers();
    for (Hunt& hunt : hunts_) {
      if (hunt.job) found_.jobs.push_back(*std::move(hunt.job));
    }
    return std::move(found_);
  }

 private:
  struct Question {
    std::string peer;  // for people
    std::string address;
    int command = 0;
    classad::Ad query;
    std::function<Result<>(wire::MessageReader&)> read;
    std::unique_ptr<PeerCall> call;
  };

  // For the job with the lowest ProcId in a range, at one schedd.
  struct Hunt {
    std::string schedd;
    std::string address;
    std::int64_t cluster = 0;
    std::int64_t lowest = 0;         // that may still be there
    std::optional<classad::Ad> job;  // the best so far
    std::int64_t process = 0;        // of `job`
  };

  void find_schedds(const std::string& name) {
    classad::Ad query;
    query.set("MyType", "Query");
    query.set("TargetType", "Scheduler");
    query.set("Projection", "Name MyAddress");
    (void)query.set_parsed("Requirements", name.empty() ? "true"
                                                        : fmt::format("Name == {0} || Machine == {0}",
                                                                      classad::Expr(name).to_string()));
    for (const std::string& collector : context_.options.collectors) {
      ask("collector " + collector, collector, wire::command::kQueryScheddAds, query,
          [this](wire::MessageReader& answer) { return read_schedds(answer); });
    }
    await_answers();
    if (schedds_.size() > kMostScheddsSearched) {
      found_.problems.push_back(fmt::format("the pool has {} schedds; name one", schedds_.size()));
      schedds_.clear();
    } else if (schedds_.empty() && found_.problems.empty()) {
      found_.problems.push_back(name.empty() ? "the collector knows no schedd"
                                             : "the collector knows no schedd " + name);
    }
  }

  Result<> read_schedds(wire::MessageReader& answer) {
    while (TRY(answer.integer()) != 0) {
      const classad::Ad schedd = TRY(answer.ad());
      schedds_.emplace(schedd.string("Name").value_or(""), schedd.string("MyAddress").value_or(""));
    }
    return {};
  }

  // A schedd answers in any order, so the first job of a cluster is found by halving the range.
  void ask_for_job(Hunt& hunt, std::int64_t highest) {
    classad::Ad query;
    query.set("LimitResults", 1);
    (void)query.set_parsed("Requirements",
                           hunt.lowest == highest
                               ? fmt::format("ClusterId == {} && ProcId == {}", hunt.cluster, highest)
                               : fmt::format("ClusterId == {} && ProcId >= {} && ProcId <= {}", hunt.cluster,
                                             hunt.lowest, highest));
    ask("schedd " + hunt.schedd, hunt.address, wire::command::kQueryJobAds, query,
        [this, &hunt, highest](wire::MessageReader& answer) { return read_job(answer, hunt, highest); });
  }

  // The first ad is the job's, or else the summary that ends every answer.
  Result<> read_job(wire::MessageReader& answer, Hunt& hunt, std::int64_t highest) {
    classad::Ad first = TRY(answer.job_ad());
    if (first.contains("JobStatus")) {
      hunt.process = std::clamp(first.integer("ProcId").value_or(0), hunt.lowest, highest);
      hunt.job = std::move(first);
    } else if (first.integer("ErrorCode").value_or(0) != 0) {
      return fail("it refuses the query: {}", first.string("ErrorString").value_or(""));
    } else if (hunt.job) {
      hunt.lowest = highest + 1;
    }
    if (hunt.job && hunt.lowest < hunt.process)
      ask_for_job(hunt, std::midpoint(hunt.lowest, hunt.process - 1));
    return {};
  }

  void ask(std::string peer, std::string address, int command, classad::Ad query,
           std::function<Result<>(wire::MessageReader&)> read) {
    questions_.push_back({std::move(peer), std::move(address), command, std::move(query), std::move(read)});
    call(std::prev(questions_.end()), std::nullopt);
  }

  // `refusal` is why the call with our credentials has failed, once it has.
  void call(std::list<Question>::iterator question, const std::optional<Error>& refusal) {
    wire::ClientMethods methods = client_methods(context_.options.security);
    methods.only_asks = refusal.has_value();
    const wire::Encoding encoding = refusal ? wire::Encoding::clear : wire::Encoding::encrypted;
    question->call = std::make_unique<PeerCall>(
        context_, question->address, question->command, std::move(methods),
        [question, encoding] { return wire::MessageWriter(encoding).ad(question->query); },
        [this, question, refusal](Result<wire::MessageReader> answer) {
          if (!answer && !refusal && may_ask_in_clear_) return call(question, answer.error());
          if (const Result<> read = answer ? question->read(*answer) : refusal.value_or(answer.error());
              !read)
            found_.problems.push_back(fmt::format("{}: {}", question->peer, read.error().message));
          questions_.erase(question);
        });
  }

  void await_answers() {
    loop_.run_until([this] { return questions_.empty(); }, kSearchStepLimit);
    for (const Question& question : std::exchange(questions_, {}))
      found_.problems.push_back(
          fmt::format("{}: no answer in {} s", question.peer, kSearchStepLimit.count()));
  }

  loop::EventLoop loop_;
  LinkContext context_;
  bool may_ask_in_clear_;
  std::map<std::string, std::string> schedds_;  // their addresses, by name
  std::list<Hunt> hunts_;
  std::list<Question> questions_;
  JobSearch found_;
};

}  // namespace

JobSearch search_for_job(const PoolOptions& options, const Credentials& credentials, const JobName& job,
                         bool may_ask_in_clear) {
  return JobSearcher(options, credentials, may_ask_in_clear).run(job);
}

}  // namespace startd::pool
