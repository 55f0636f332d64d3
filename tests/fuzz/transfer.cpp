// Both directions of a file transfer. The first line is the job's ad, and the rest is what the shadow says.
//
// The sandbox holds links that lead out of it. URL transfers are off, so no plugin runs.
#include <sys/socket.h>
#include <unistd.h>

#include "agent/job/plan.h"
#include "agent/job/transfer/cache_rules.h"
#include "agent/job/transfer/curl_attempts.h"
#include "agent/job/transfer/manifest.h"
#include "agent/job/transfer/receive_input.h"
#include "agent/job/transfer/send_output.h"
#include "agent/pool/auth/client_handshake.h"
#include "probes/base/channel.h"
#include "probes/base/files.h"
#include "probes/base/text.h"
#include "tests/fuzz/scratch.h"
#include "tests/fuzz/script.h"

namespace startd::fuzz {
namespace {

// Nobody reads the answers, so they have to fit into the socket.
constexpr int kMostMessages = 100;

void send_unsent(wire::Framer& framer, const Fd& socket) {
  must(write_all(socket.get(), framer.unsent()));
  framer.mark_sent(framer.unsent().size());
}

// A stream on which the whole script, and then its end, waits to be read.
wire::BlockingStream scripted_stream(std::string_view script, Fd& shadow) {
  const wire::SharedSession session{"id", "secret"};
  Fd ours;
  std::tie(ours, shadow) = must(make_socket_pair());
  wire::Framer framer;
  wire::ClientHandshake handshake(0, session);
  must(handshake.start(framer));
  send_unsent(framer, shadow);
  wire::BlockingStream stream = must(wire::BlockingStream::accept(std::move(ours), session));

  char answer[1024];
  std::string_view unread(answer, std::max<ssize_t>(read(shadow.get(), answer, sizeof answer), 0));
  require(must(framer.decode(unread)) && must(handshake.receive(framer, framer.take_message())),
          "it connects");
  for (int i = 0; i < kMostMessages && !script.empty(); ++i)
    must(framer.send(take_message(script, framer.encoding())));
  send_unsent(framer, shadow);
  shutdown(shadow.get(), SHUT_WR);
  return stream;
}

void furnish(const std::string& top) {
  must(make_folder(top + "/box", 0700));
  must(replace_file(top + "/secret", "secret", 0600));
  for (const auto& [target, name] :
       {std::pair{"..", "up"}, {"../secret", "out"}, {"loop", "loop"}, {".", "in"}})
    require(symlink(target, (top + "/box/" + name).c_str()) == 0, "a link can be made");
}

void check_outside(const std::string& top) {
  require(must(list_folder(top)).size() == 2 && must(read_file(top + "/secret")) == "secret",
          "nothing outside the sandbox changes");
}

void check_sources(const job::OutputFiles& output, const job::Sandbox& sandbox) {
  for (const job::OutputFile& file : output.files) {
    require(std::filesystem::equivalent(sandbox.absolute(file.path), sandbox.real(file.path)) &&
                !std::filesystem::is_symlink(sandbox.real(file.path)),
            "no link is left for the sender to follow");
  }
}

// A list of output may name any file that can be read, and this target is to touch none but its own.
bool may_name_other_files(const classad::Ad& job) {
  for (const char* attribute : {"TransferOutput", "FailureFiles", "Out", "Err"}) {
    for (const std::string& name : split(job.string(attribute).value_or(""), ",")) {
      if (name.starts_with('/') || name.find("..") != std::string::npos) return true;
    }
  }
  return false;
}

void judge_as_curl_output(std::string_view input) {
  job::CurlAttempts attempts;
  for (std::int64_t size = 0; !input.empty(); size += 100) {
    const std::string_view output = take_until(input, '\f');
    const job::CurlAnswer answer = job::CurlAnswer::parse(output.size() % 2 == 0 ? 0 : 18, output);
    const bool is_done = attempts.after_download(answer, size).kind == job::CurlAttempts::Verdict::Kind::done;
    require(!is_done || !answer.is_http || answer.status / 100 == 2, "only a success gives a file");
    (void)job::prospect_of(output, "http://h/f?a", std::nullopt);
    (void)job::lists_cached_scheme(output);
    if (const auto version = job::CachedVersion::of(answer, answer.file_bytes.value_or(0))) {
      require(job::CachedVersion::decode(version->encode()).has_value(), "what is kept can be read");
      require(version->etag.find_first_of("\r\n\\") == std::string::npos,
              "an ETag adds nothing to curl's options");
    }
  }
}

}  // namespace

void fuzz_transfer(std::string_view input) {
  const Result<classad::Ad> ad = classad::parse_ad(take_until(input, '\n'));
  judge_as_curl_output(input);
  if (!ad) return;
  const Scratch top;
  furnish(top.path());
  const job::JobSite site{top.path() + "/box"};
  const job::Sandbox sandbox = must(job::Sandbox::open(site.sandbox));
  const job::TransferOptions options{.allow_urls = false, .timeout = std::chrono::seconds(0)};
  job::ProgressMeter progress([](const job::WorkerProgress&) {});
  (void)job::basic_plan({*ad, {}, {}, site});

  // A form feed ends the input transfer's part.
  Fd shadow;
  wire::BlockingStream stream = scripted_stream(take_until(input, '\f'), shadow);
  const job::WorkerTask before = job::input_task(*ad, {}, site, {}, options);
  const std::string manifest = must(job::Manifest::take(sandbox)).encode();
  (void)job::receive_input(stream, {before, sandbox, progress});
  check_outside(top.path());

  if (may_name_other_files(*ad)) return;
  stream = scripted_stream(input, shadow);
  const job::WorkerTask after = job::output_task(*ad, site, {}, manifest, {}, options);
  const job::OutputFiles output = job::find_output_files(sandbox, after, "");
  check_sources(output, sandbox);
  (void)job::send_output(stream, output, {after, sandbox, progress});
  check_outside(top.path());
}

}  // namespace startd::fuzz
