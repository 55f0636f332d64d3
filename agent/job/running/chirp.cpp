#include "agent/job/running/chirp.h"

#include <algorithm>
#include <array>

#include "agent/job/running/remote_calls.h"
#include "probes/base/text.h"
#include "slots/classad/ad_text.h"
#include "slots/config/names.h"

namespace startd::job::chirp {
namespace {

using Action = Request::Action;
using Answer = Request::Answer;

constexpr std::size_t kStatusBytes = 1024;
constexpr std::size_t kMaxDelayedValueBytes = 993;  // as in HTCondor
constexpr std::size_t kMaxDelayedBytes = 128 << 10;
constexpr std::int64_t kMostNameRoom = 1024;
constexpr std::int64_t kMostPathRoom = 4096;
constexpr int kSetAttributeCall = 286;

struct Verb {
  std::string_view name;
  bool Rights::*right;  // null for none
  // s: a word. f: an open file. d: a number of 32 bits, and D of 64. o: a size or offset, which is not
  // negative, and b one of the bytes that follow. l and B: like o and b, up to kMaxLength. n and p: room for
  // a name and for a path.
  std::string_view types;
  Action action = Action::relay;
  int call = 0;
  Answer form = Answer::number;
};

constexpr Verb relayed(std::string_view name, std::string_view types, int call,
                       Answer form = Answer::number) {
  return {name, &Rights::files, types, Action::relay, call, form};
}

constexpr std::array kVerbs = {
    Verb{"cookie", nullptr, "s", Action::cookie},
    Verb{"set_job_attr_delayed", &Rights::delayed, "ss", Action::set_delayed},
    Verb{"get_job_attr_delayed", &Rights::delayed, "s", Action::get_delayed},
    Verb{"version", &Rights::updates, "", Action::version},
    Verb{"ulog", &Rights::updates, "s", Action::log},
    Verb{"get_job_attr", &Rights::updates, "s", Action::relay, 285, Answer::text},
    Verb{"set_job_attr", &Rights::updates, "ss", Action::relay, kSetAttributeCall},
    Verb{"constrain", &Rights::updates, "s", Action::relay, 287},
    Verb{"open", &Rights::files, "ssd", Action::open},
    Verb{"close", &Rights::files, "f", Action::close},
    Verb{"read", &Rights::files, "fo", Action::read},
    Verb{"pread", &Rights::files, "foo", Action::read},
    Verb{"write", &Rights::files, "fb", Action::write},
    Verb{"pwrite", &Rights::files, "fbo", Action::write},
    Verb{"getfile", &Rights::files, "s", Action::get_file},
    Verb{"putfile", &Rights::files, "sdo", Action::put_file},
    relayed("access", "sd", 1),
    relayed("chmod", "sd", 7),
    relayed("chown", "sdd", 8),
    relayed("fchmod", "fd", 19),
    relayed("fchown", "fdd", 20),
    relayed("fstat", "f", 24, Answer::status),
    relayed("fstatfs", "f", 25, Answer::status),
    relayed("fsync", "f", 26),
    relayed("ftruncate", "fd", 27),
    relayed("getdir", "s", 296, Answer::text),
    relayed("getlongdir", "s", 295, Answer::text),
    relayed("lchown", "sdd", 251),
    relayed("link", "ss", 52),
    relayed("lookup", "s", -74, Answer::text),
    relayed("lseek", "fDd", 54),
    relayed("lstat", "s", 55, Answer::status),
    relayed("mkdir", "sd", 58),
    relayed("readlink", "sp", 72, Answer::bytes),
    relayed("rename", "ss", 78),
    relayed("rmall", "s", 292),
    relayed("rmdir", "s", 79),
    relayed("sread", "flooo", 299, Answer::bytes),
    relayed("stat", "s", 108, Answer::status),
    relayed("statfs", "s", 109, Answer::status),
    relayed("swrite", "fBooo", 291),
    relayed("symlink", "ss", 111),
    relayed("truncate", "sd", 113),
    relayed("unlink", "s", 115),
    relayed("utime", "sDD", 242),
    relayed("whoami", "n", 297, Answer::bytes),
    relayed("whoareyou", "sn", 298, Answer::bytes),
};

// A backslash makes the next character part of the word.
std::optional<std::string> take_chirp_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(kWhitespace), line.size()));
  if (line.empty()) return std::nullopt;
  std::string word;
  for (; !line.empty() && !is_space(line.front()); line.remove_prefix(1)) {
    if (line.front() == '\\' && line.size() > 1) line.remove_prefix(1);
    word += line.front();
  }
  return word;
}

bool fits_type(std::int64_t number, char type) {
  switch (type) {
    case 'D': return true;
    case 'd': return number >= INT32_MIN && number <= INT32_MAX;
    case 'f': return number >= 0 && number <= INT32_MAX;
    case 'l':
    case 'n':
    case 'p':
    case 'B': return number >= 0 && number <= kMaxLength;
    default: return number >= 0 && number <= INT64_MAX / 2;
  }
}

// htchirp offers more room than a shadow of 25.14 accepts.
std::int64_t for_shadow(std::int64_t number, char type) {
  return type == 'n'   ? std::min(number, kMostNameRoom)
         : type == 'p' ? std::min(number, kMostPathRoom)
                       : number;
}

}  // namespace

Rights Rights::of(const classad::Ad& job, const Settings& site) {
  if (!site.enabled) return {};
  const bool files = site.files && job.boolean("WantIOProxy").value_or(false);
  return {files, site.updates && job.boolean("WantRemoteUpdates").value_or(files),
          site.delayed && job.boolean("WantDelayedUpdates").value_or(true)};
}

std::optional<Request> parse_request(std::string_view line, const Rights& rights) {
  if (line.size() > kMaxLineBytes || line.find('\0') != std::string_view::npos) return std::nullopt;
  const auto* const verb = std::ranges::find(kVerbs, take_chirp_word(line).value_or(""), &Verb::name);
  if (verb == kVerbs.end() || (verb->right != nullptr && !(rights.*verb->right))) return std::nullopt;

  Request request{verb->name, verb->action, verb->form, verb->call, true, verb->types};
  for (const char type : verb->types) {
    std::optional<std::string> word = take_chirp_word(line);
    if (!word) return std::nullopt;
    const std::optional<std::int64_t> number = type == 's' ? 0 : parse_integer(*word);
    if (!number || !fits_type(*number, type)) return std::nullopt;
    if (type == 'f') request.file = number;
    if (type == 'b' || type == 'B') request.body_bytes = *number;
    request.words.push_back(*std::move(word));
    request.numbers.push_back(for_shadow(*number, type));
  }
  request.is_repeatable = !config::matches_any("ulog read lseek *write getfile putfile close", verb->name);
  return request;
}

wire::MessageWriter Request::call(std::string_view body) const {
  wire::MessageWriter message = remote::call(call_number);
  if (call_number == kSetAttributeCall) return message.string(words[1]).string(words[0]);
  for (std::size_t i = 0; i < types.size(); ++i)
    types[i] == 's' ? message.string(words[i]) : message.integer(numbers[i]);
  return message.bytes(body);
}

Result<std::string> Request::answer(std::int64_t result, wire::MessageReader& rest) const {
  switch (form) {
    case Answer::number: break;
    case Answer::bytes: return bytes_answer(TRY(rest.bytes(result)));
    case Answer::text: return bytes_answer(TRY(rest.string()));
    case Answer::status: return number_answer(result) + TRY(status_line(rest));
  }
  return number_answer(result);
}

int open_flags(std::string_view letters) {
  const auto flag = [&](char letter, int value) {
    return letters.find(letter) != std::string_view::npos ? value : 0;
  };
  return flag('w', flag('r', 1) != 0 ? remote::kReadAndWrite : remote::kWrite) | flag('c', remote::kCreate) |
         flag('t', remote::kTruncate) | flag('x', remote::kExclusive) | flag('a', remote::kAppend);
}

std::string number_answer(std::int64_t number) { return fmt::format("{}\n", number); }

std::string bytes_answer(std::string_view bytes) { return number_answer(std::ssize(bytes)).append(bytes); }

std::string error_answer(int system_error_code) {
  constexpr int kUnknown = -127;
  constexpr std::array<std::pair<int, int>, 23> kCodes = {{
      {EPERM, -2},   {EACCES, -2},   {ENOENT, -3},     {EEXIST, -4},  {EFBIG, -5},      {ENAMETOOLONG, -5},
      {ENOSPC, -6},  {EDQUOT, -6},   {ENOMEM, -7},     {E2BIG, -8},   {EINVAL, -8},     {ENFILE, -9},
      {EMFILE, -9},  {EBUSY, -10},   {ETXTBSY, -10},   {EAGAIN, -11}, {EINTR, -11},     {EBADF, -12},
      {EISDIR, -13}, {ENOTDIR, -14}, {ENOTEMPTY, -15}, {EXDEV, -16},  {ETIMEDOUT, -17},
  }};
  const auto* const found = std::ranges::find(kCodes, system_error_code, &std::pair<int, int>::first);
  return number_answer(found == kCodes.end() ? kUnknown : found->second);
}

Result<std::string> status_line(wire::MessageReader& rest) {
  const std::string_view padded = TRY(rest.bytes(kStatusBytes));
  return std::string(padded.substr(0, padded.find('\0')));
}

Result<> set_delayed(classad::Ad& delayed, const std::string& name, std::string_view expression,
                     const Settings& site) {
  const auto admits = [&](const std::string& pattern) { return config::matches_pattern(pattern, name); };
  if (!classad::is_plain_name(name) || std::ranges::none_of(site.delayed_patterns, admits))
    return Error{"the name does not fit CHIRP_DELAYED_UPDATE_PREFIX", EACCES};
  if (expression.size() > kMaxDelayedValueBytes) return Error{"the value is too long", ENAMETOOLONG};
  classad::Ad changed = delayed;
  if (!changed.set_parsed(name, expression)) return Error{"the value is no expression", EINVAL};
  const std::string stored = classad::to_new_syntax(changed);
  if (std::ssize(changed) > site.most_delayed || stored.size() > kMaxDelayedBytes)
    return Error{"there are too many", ENOSPC};
  delayed = std::move(changed);
  return {};
}

classad::Ad with_delayed(classad::Ad job, const classad::Ad& delayed) {
  for (const auto& [name, value] : delayed) {
    if (starts_with_nocase(name, "Chirp") || !job.contains(name)) job.set(name, value);
  }
  return job;
}

}  // namespace startd::job::chirp
