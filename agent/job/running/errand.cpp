#include "agent/job/running/errand.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "agent/guard/guest.h"
#include "agent/guard/process.h"
#include "agent/guard/process_tree.h"
#include "agent/job/names.h"
#include "agent/job/transfer/credential_files.h"
#include "agent/job/transfer/sandbox.h"
#include "probes/base/field_list.h"
#include "probes/base/text.h"

namespace startd::job {
namespace {

constexpr auto kProgramEndFields = [](auto& end, auto& field) {
  field("wait_status", end.wait_status);
  field("timed_out", end.timed_out);
  field("passed_output_limit", end.passed_output_limit);
  field("output", end.output);
};

constexpr auto kSshFields = [](auto& session, auto& field) {
  field("sshd", session.site.sshd);
  field("sshd_argument", session.site.sshd_arguments);
  field("keygen", session.site.keygen);
  field("keygen_argument", session.site.keygen_arguments);
  field("template", session.site.config_template);
  field("sandbox", session.sandbox);
  field("working_folder", session.working_folder);
  field("variable", session.environment);
  field("shells", session.shells);
  field("slot", session.slot);
  field("ends_job", session.ends_job);
};

Result<Fields> run_program_errand(const Fields& request, int cancel_fd) {
  Program program{.arguments = request.list("argument"),
                  .working_folder = request.text("folder"),
                  .time_limit = std::chrono::milliseconds(request.integer("time_limit").value_or(0)),
                  .input = request.text("input"),
                  .errors = Program::Errors::dropped,
                  .output_limit = static_cast<std::size_t>(request.integer("output_limit").value_or(0)),
                  .stop_past_output_limit = request.flag("stop_past_output_limit"),
                  .cancel_fd = cancel_fd};
  if (program.arguments.empty()) return fail("the errand names no program");
  for (const std::string& variable : request.list("variable"))
    program.environment[variable.substr(0, variable.find('='))] = variable.substr(variable.find('=') + 1);
  if (const char* job = std::getenv(guard::kJobPidVariable))
    program.environment[guard::kJobPidVariable] = job;
  // The job may have locked its sandbox.
  if (access(program.working_folder.c_str(), X_OK) != 0) program.working_folder = "/";
  return write_fields(TRY(run_program(program)), kProgramEndFields);
}

Result<Fields> read_tails(const Fields& request) {
  const Sandbox sandbox = TRY(Sandbox::open(request.text("sandbox")));
  const std::vector<std::string> paths = request.list("path");
  const std::vector<std::string> offsets = request.list("offset");
  std::int64_t left = std::clamp<std::int64_t>(request.integer("most_bytes").value_or(0), 0, Tail::kMaxBytes);
  Fields answer;
  for (std::size_t i = 0; i < std::min(paths.size(), offsets.size()); ++i) {
    const Sandbox::Entry entry = TRY(sandbox.resolve(paths[i]));
    const Fd file = TRY(sandbox.open_resolved(entry.path));
    const std::int64_t size = entry.status.st_size;
    const std::int64_t wanted = parse_integer(offsets[i]).value_or(-1);
    const std::int64_t offset = wanted < 0 ? std::max<std::int64_t>(size - left, 0) : std::min(wanted, size);
    std::string bytes(std::min(size - offset, left), '\0');
    const ssize_t count = pread(file.get(), bytes.data(), bytes.size(), offset);
    if (count < 0) return fail_errno("{}", printable(paths[i]));
    bytes.resize(count);
    left -= count;
    answer.add_integer("offset", offset).add("bytes", std::move(bytes));
  }
  return answer;
}

Result<Fields> carry_out_errand(Channel& daemon, const Fields& request) {
  const std::string errand = request.text("errand");
  if (errand == "tail") return read_tails(request);
  if (errand == "credentials") {
    TRY(install_credentials(request));
    return Fields();
  }
  if (errand != "ssh") return fail("the job was started by a release that cannot do this");
  TRY(serve_ssh(daemon, TRY(SshSession::from_fields(request))));
  return Fields();
}

int send_answer(Channel& daemon, const Result<Fields>& answer) {
  const Result<> sent = daemon.send_blocking(
      answer ? *answer
             : Fields().add("error", answer.error().message).add_integer("errno", answer.error().code));
  return sent ? 0 : 1;
}

// No cgroup holds a hook. So the helper stays as long as any of its processes, and ends them if the
// supervisor dies.
int attend_hook(Channel& daemon, const Fields& request) {
  const Result<Fd> supervisor_died = guard::watch_signals({SIGTERM});
  const Result<Fd> signals = guard::watch_signals({SIGTERM, SIGCHLD});
  const Fd cancel(epoll_create1(EPOLL_CLOEXEC));
  if (!supervisor_died || !signals || !cancel) return send_answer(daemon, fail_errno("cannot watch a hook"));
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  const bool is_last = request.flag("last");
  epoll_event readable{.events = EPOLLIN};
  epoll_ctl(cancel.get(), EPOLL_CTL_ADD, supervisor_died->get(), &readable);
  if (!is_last) epoll_ctl(cancel.get(), EPOLL_CTL_ADD, daemon.fd(), &readable);

  const Result<Fields> answer = run_program_errand(request, cancel.get());
  const int status = is_readable(supervisor_died->get()) ? 1 : send_answer(daemon, answer);
  while (!is_last && guard::next_signal(signals->get()) != SIGTERM) {
    while (guard::reap_child()) continue;
    if (!guard::has_children()) return status;
    pollfd next{signals->get(), POLLIN, 0};
    poll(&next, 1, -1);
  }
  guard::end_descendants();
  return status;
}

}  // namespace

bool is_errand(const Fields& request) { return request.has("errand"); }

int run_errand(Channel& daemon, const Fields& request) {
  if (request.text("errand") == "program") return attend_hook(daemon, request);
  return send_answer(daemon, carry_out_errand(daemon, request));
}

Result<Fields> errand_outcome(Fields answer) {
  constexpr std::size_t kMaxErrorBytes = 2048;
  if (!answer.has("error")) return answer;
  return Error{printable(answer.text("error").substr(0, kMaxErrorBytes)),
               static_cast<int>(answer.integer("errno").value_or(0))};
}

Fields program_errand(const Program& program, bool is_last) {
  Fields errand;
  errand.add("errand", "program").add_list("argument", program.arguments);
  errand.add_list("variable", to_assignments(program.environment)).add("folder", program.working_folder);
  errand.add_integer("time_limit", program.time_limit.count()).add("input", program.input);
  errand.add_integer("output_limit", static_cast<std::int64_t>(program.output_limit));
  errand.add_flag("stop_past_output_limit", program.stop_past_output_limit).add_flag("last", is_last);
  return errand;
}

Result<ProgramEnd> read_program_end(const Result<Fields>& answer) {
  if (!answer) return answer.error();
  return read_fields<ProgramEnd>(*answer, kProgramEndFields);
}

Result<Tail> Tail::asked_by(const classad::Ad& request, const classad::Ad& job, const JobSite& site) {
  const std::int64_t limit = request.integer("MaxTransferBytes").value_or(-1);
  Tail tail{.most_bytes = limit < 0 ? kMaxBytes : std::min(limit, kMaxBytes)};
  const std::string iwd = site.transfers_files ? "" : job.string("Iwd").value_or("");
  const StreamNames streams = stream_names(job, site);
  const auto add_stream = [&](std::int64_t label, const std::string& attribute,
                              const std::string& name) -> Result<> {
    if (!request.boolean(attribute).value_or(false)) return {};
    if (name.empty())
      return fail("the job's standard {} is streamed, or is not kept", label == 0 ? "output" : "error");
    tail.pieces.push_back(
        {classad::Expr(label), join_path(iwd, name), request.integer(attribute + "Offset").value_or(-1)});
    return {};
  };
  TRY(add_stream(0, "Out", streams.output));
  TRY(add_stream(1, "Err", streams.error));

  const std::vector<classad::Value> names =
      request.items("TransferFiles").value_or(std::vector<classad::Value>());
  const std::vector<classad::Value> offsets =
      request.items("TransferOffsets").value_or(std::vector<classad::Value>());
  if (names.size() > kMaxFiles) return fail("at most {} files can be read at once", kMaxFiles);
  std::vector<std::string> outputs = split(job.string("TransferOutput").value_or(""), ",");
  outputs.insert(outputs.end(), {streams.output, streams.error});
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string name = names[i].string().value_or("");
    if (name.empty() || std::ranges::count(outputs, name) == 0)
      return fail("{} is not in the job's transfer_output_files", printable(name.substr(0, kMaxPathBytes)));
    tail.pieces.push_back({classad::Expr(name), join_path(iwd, name),
                           i < offsets.size() ? offsets[i].integer().value_or(-1) : -1});
  }
  return tail;
}

Fields Tail::errand(const JobSite& site) const {
  Fields fields;
  fields.add("errand", "tail").add("sandbox", site.sandbox).add_integer("most_bytes", most_bytes);
  for (const Piece& piece : pieces) fields.add("path", piece.path).add_integer("offset", piece.offset);
  return fields;
}

Result<> Tail::take_answer(const Fields& answer) {
  const std::vector<std::string> offsets = answer.list("offset");
  std::vector<std::string> bytes = answer.list("bytes");
  if (offsets.size() != pieces.size() || bytes.size() != pieces.size()) return fail("a file was left out");
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    pieces[i].offset = parse_integer(offsets[i]).value_or(0);
    pieces[i].bytes = std::move(bytes[i]);
  }
  return {};
}

Result<SshSession> SshSession::from_fields(const Fields& fields) {
  return read_fields<SshSession>(fields, kSshFields);
}

Fields SshSession::errand() const { return write_fields(*this, kSshFields).add("errand", "ssh"); }

}  // namespace startd::job
