// The Chirp protocol, by which a job reaches its ad and the files of its access point. Pure.
//
// A request is a line of words. Its answer is a line with a number, negative for an error, and perhaps bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/pool/wire/message.h"
#include "slots/settings/settings.h"

namespace startd::job::chirp {

inline constexpr std::size_t kMaxLineBytes = 16 << 10;
// Of an answer or a request that is held in memory. Other reads and writes, and whole files, have no limit.
inline constexpr std::int64_t kMaxLength = 16 << 20;

inline constexpr int kNotAuthenticated = -1;
inline constexpr int kTooBig = -5;
inline constexpr int kInvalidRequest = -8;

struct Settings {
  bool enabled = true;
  bool files = true;
  bool updates = true;
  bool delayed = true;
  config::StringList delayed_patterns;
  std::int64_t most_delayed = 0;
};

// What one job may do.
struct Rights {
  static Rights of(const classad::Ad& job, const Settings& site);
  bool any() const { return files || updates || delayed; }

  bool files = false;
  bool updates = false;
  bool delayed = false;
};

struct Request {
  enum class Action {
    relay,  // one call to the shadow: call(), then answer()
    cookie,
    version,
    open,
    close,
    read,   // file, length and perhaps offset
    write,  // likewise
    get_file,
    put_file,
    log,
    set_delayed,
    get_delayed,
  };
  enum class Answer { number, bytes, text, status };

  // `body` is what followed the line.
  wire::MessageWriter call(std::string_view body = {}) const;
  Result<std::string> answer(std::int64_t result, wire::MessageReader& rest) const;

  std::string_view verb;
  Action action = Action::relay;
  Answer form = Answer::number;
  int call_number = 0;
  // Doing it twice is as good as doing it once.
  bool is_repeatable = true;
  std::string_view types;
  std::vector<std::string> words;     // its arguments
  std::vector<std::int64_t> numbers;  // the same; 0 for those that are none
  std::optional<std::int64_t> file;   // the open file that it names
  std::int64_t body_bytes = 0;        // that follow the line without a wait for an answer
};

// Nothing for a line that is malformed, or beyond the job's rights.
std::optional<Request> parse_request(std::string_view line, const Rights& rights);
// From letters such as "rwc".
int open_flags(std::string_view letters);

std::string number_answer(std::int64_t number);
std::string bytes_answer(std::string_view bytes);
std::string error_answer(int system_error_code);
// The line that the shadow has padded to a fixed size.
Result<std::string> status_line(wire::MessageReader& rest);

// Adds to the attributes that go to the shadow with the next updates. A failure has an errno.
Result<> set_delayed(classad::Ad& delayed, const std::string& name, std::string_view expression,
                     const Settings& site);
// The job as the site's policy sees it. Whatever names the site admits, a job replaces only those that begin
// with Chirp: the others say who it is, what it was given and what it uses.
classad::Ad with_delayed(classad::Ad job, const classad::Ad& delayed);

}  // namespace startd::job::chirp
