// What a running job, its owner and the site's hooks send. The first line says which of them the rest is
// from.
#include "agent/job/running/chirp.h"
#include "agent/job/running/course.h"
#include "agent/job/running/errand.h"
#include "agent/job/running/hooks.h"
#include "agent/job/running/key_options.h"
#include "agent/job/transfer/checkpoint_manifest.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "tests/fuzz/target.h"

namespace startd::fuzz {
namespace {

void take_chirp_lines(std::string_view input) {
  using Action = job::chirp::Request::Action;
  const job::chirp::Settings site{.delayed_patterns = {"Chirp*"}, .most_delayed = 4};
  classad::Ad delayed;
  while (!input.empty()) {
    const std::string_view line = take_until(input, '\n');
    const auto of_stranger = job::chirp::parse_request(line, {});
    require(!of_stranger || of_stranger->action == Action::cookie, "a stranger can only give the cookie");
    const auto request = job::chirp::parse_request(line, {true, true, true});
    if (!request) continue;
    if (request->action == Action::set_delayed)
      (void)job::chirp::set_delayed(delayed, request->words[0], request->words[1], site);
    if (request->action != Action::relay) continue;
    require(request->body_bytes <= job::chirp::kMaxLength, "a body that is held in memory is limited");
    require(!request->call().data().empty(), "a relayed request is a call");
    wire::MessageReader rest{std::string(input)};
    (void)request->answer(std::ssize(line), rest);
  }
  require(std::ssize(delayed) <= site.most_delayed, "the delayed attributes are limited");
  for (const auto& [name, value] : must(classad::parse_ad(classad::to_new_syntax(delayed))))
    require(starts_with_nocase(name, "Chirp"), "a job sets only the names that the site allows");
}

void take_hook_output(std::string_view input) {
  const job::HookAnswer answer = job::read_hook_answer({"A_HOOK"}, ProgramEnd{.output = std::string(input)});
  classad::Ad ad;
  job::apply_hook_changes(ad, {}, answer.changes);
  require(!ad.contains("ClaimId") && !ad.contains("TransferKey"), "a hook sets no secret");
  require(!answer.failure || printable(answer.failure->reason) == answer.failure->reason,
          "a reason is printable");
  const job::Course course = job::Course::of(ad);
  course.script_ad(ad, "/box");
  course.next(ad, 0, {});
  require(job::seconds_until_start(ad, 1'000'000).value_or(0) >= 0, "no job starts in the past");
}

void take_tail_request(std::string_view input) {
  const classad::Ad job =
      must(classad::parse_ad(R"([Out = "o"; StreamOut = false; TransferOutput = "a, b"])"));
  Result<job::Tail> tail = job::Tail::asked_by(classad::parse_ad(input).value_or({}), job, {"/box"});
  if (!tail) return;
  require(tail->most_bytes >= 0 && tail->most_bytes <= job::Tail::kMaxBytes, "a tail is limited");
  for (const job::Tail::Piece& piece : tail->pieces)
    require(piece.path == "a" || piece.path == "b" || piece.path == job::kStdoutFile,
            "only outputs are read");
}

void take_helper_answer(std::string_view input) {
  const Result<Fields> answer = job::errand_outcome(Fields::decode(input).value_or({}));
  (void)job::read_program_end(answer);
  if (answer) (void)job::Tail{.pieces = {{}}}.take_answer(*answer);
}

void take_key_options(std::string_view input) {
  for (const std::string& word : job::key_options(input).value_or({}))
    require(word == "-t" || word == "-b" || word.find_first_of("-/") == std::string::npos,
            "an owner gives ssh-keygen no other option, and no path");
}

}  // namespace

void fuzz_running(std::string_view input) {
  const std::string_view source = take_until(input, '\n');
  if (source == "hook") return take_hook_output(input);
  if (source == "keys") return take_key_options(input);
  if (source == "tail") return take_tail_request(input);
  if (source == "helper") return take_helper_answer(input);
  if (source == "manifest") return (void)job::parse_checkpoint_manifest(input);
  take_chirp_lines(input);
}

}  // namespace startd::fuzz
