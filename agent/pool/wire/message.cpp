#include "agent/pool/wire/message.h"

#include <algorithm>
#include <unordered_map>

#include "probes/base/text.h"
#include "slots/classad/ad_text.h"

namespace startd::wire {
namespace {

constexpr std::size_t kIntegerBytes = 8;
constexpr std::string_view kNullString = "\xAD";
constexpr std::string_view kSecretMarker = "ZKM";
constexpr std::size_t kLongestQuotedName = 64;

// What stands before the equals sign, if it is a name: the rest of a line may be a secret.
std::string_view name_in_line(std::string_view line) {
  const std::size_t equals = line.find('=');
  if (equals > kLongestQuotedName) return "?";
  const std::string_view name = trim(line.substr(0, equals));
  return classad::is_plain_name(name) ? name : "?";
}

// A job's ad comes twice, and differs in a few lines from that of the job before it. So those who had a line
// share its expression.
Result<classad::Attribute> parse_job_line(std::string_view line, int& terms) {
  constexpr std::size_t kLongestKnownLine = 4096;
  constexpr std::size_t kMostKnownBytes = 32768;
  struct Known {
    classad::Attribute attribute;
    int terms = 0;
  };
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  thread_local std::unordered_map<std::string, Known, Hash, std::equal_to<>> known;
  thread_local std::size_t known_bytes = 0;

  if (line.size() > kLongestKnownLine) return classad::parse_attribute(line, &terms);
  auto found = known.find(line);
  if (found == known.end()) {
    classad::Attribute attribute = TRY(classad::parse_attribute(line, &terms));
    if (known_bytes + line.size() > kMostKnownBytes) {
      known.clear();
      known_bytes = 0;
    }
    known_bytes += line.size();
    found = known.emplace(line, Known{std::move(attribute), terms}).first;
  }
  terms = found->second.terms;
  return found->second.attribute;
}

// Takes the lines of a job's ad, and leaves out what would cost too much memory.
class JobAdBuilder {
 public:
  explicit JobAdBuilder(std::int64_t lines) : is_usual_(lines <= kMostUsualLines) {
    if (is_usual_) attributes_.reserve(lines);
  }

  void add(std::string_view line) {
    // Past a limit, the short attributes still tell whose job it is and what it asks for.
    constexpr std::size_t kShortLineBytes = 4096;
    bytes_ += line.size();
    if (bytes_ > kMaxJobAdBytes) {
      note(fmt::format("is larger than this node's limit of {}", format_size(kMaxJobAdBytes)), line);
    }
    if (!problem_.empty() && (line.size() > kShortLineBytes || terms_ > 2 * kMaxJobAdTerms)) return;

    int terms = 0;
    Result<classad::Attribute> attribute =
        is_usual_ ? parse_job_line(line, terms) : classad::parse_attribute(line, &terms);
    terms_ += attribute ? terms + 1 : 1;
    if (terms_ > kMaxJobAdTerms || terms > kMaxJobAdTerms) {
      note(fmt::format("has more than this node's limit of {} attributes and terms", kMaxJobAdTerms), line);
    }
    if (!attribute) return note("has a value that is malformed or nested too deeply", line);
    attributes_.push_back(*std::move(attribute));
  }

  classad::Ad finish() {
    classad::Ad ad(std::move(attributes_));
    if (problem_.empty()) return ad;
    ad.set(kAdProblemAttribute, problem_);
    ad.set("Requirements", true);  // only a job that gets a slot can be held
    return ad;
  }

 private:
  void note(std::string_view problem, std::string_view line) {
    if (problem_.empty())
      problem_ = fmt::format("its ad {}; see the attribute {}", problem, name_in_line(line));
  }

  static constexpr std::int64_t kMostUsualLines = 1000;

  bool is_usual_;
  std::vector<classad::Attribute> attributes_;
  std::size_t bytes_ = 0;
  int terms_ = 0;
  std::string problem_;
};

}  // namespace

MessageWriter& MessageWriter::integer(std::int64_t value) {
  for (int shift = 56; shift >= 0; shift -= 8) data_ += static_cast<char>(value >> shift);
  return *this;
}

MessageWriter& MessageWriter::string(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  if (encoding_ == Encoding::encrypted) integer(static_cast<std::int64_t>(text.size()) + 1);
  data_ += text;
  data_ += '\0';
  return *this;
}

MessageWriter& MessageWriter::null_string() {
  if (encoding_ == Encoding::encrypted) integer(1);
  return bytes(kNullString);
}

MessageWriter& MessageWriter::bytes(std::string_view raw) {
  data_ += raw;
  return *this;
}

MessageWriter& MessageWriter::ad(const classad::Ad& ad) { return this->ad(ad, {}); }

MessageWriter& MessageWriter::ad(const classad::Ad& ad, const classad::Ad& extra) {
  const std::size_t count_at = data_.size();
  integer(0);
  std::int64_t count = 0;
  const auto add = [&](const classad::Attribute& attribute) {
    std::string line = classad::to_wire_line(attribute.name, attribute.expr);
    std::replace_if(
        line.begin(), line.end(), [](char c) { return c == '\n' || c == '\r' || c == '\0'; }, ' ');
    string(line);
    ++count;
  };
  for (const auto& attribute : ad) {
    if (!extra.contains(attribute.name)) add(attribute);
  }
  for (const auto& attribute : extra) add(attribute);
  data_.replace(count_at, kIntegerBytes, MessageWriter().integer(count).data());
  return string("").string("");
}

Result<std::string_view> MessageReader::bytes(std::size_t count) {
  if (count > data_.size() - position_) return fail("a message ends too early");
  position_ += count;
  return std::string_view(data_).substr(position_ - count, count);
}

Result<std::int64_t> MessageReader::integer() {
  const std::string_view digits = TRY(bytes(kIntegerBytes));
  std::uint64_t value = 0;
  for (const unsigned char byte : digits) value = value << 8 | byte;
  return static_cast<std::int64_t>(value);
}

Result<std::string_view> MessageReader::string_view() {
  std::size_t size = 1;
  if (encoding_ == Encoding::encrypted) size = TRY(integer());
  if (encoding_ == Encoding::encrypted ? is_abridged_ && size > 1
                                       : data_.compare(position_, 1, kNullString) != 0) {
    size = std::min(data_.find('\0', position_), data_.size()) - position_ + 1;
  }
  const std::string_view text = TRY(bytes(size));
  if (text == kNullString) return std::string_view();
  if (!text.ends_with('\0')) return fail("a string in a message has no end");
  return text.substr(0, text.find('\0'));
}

Result<std::string> MessageReader::string() { return std::string(TRY(string_view())); }

Result<std::string_view> MessageReader::ad_line() {
  const std::string_view line = TRY(string_view());
  return line == kSecretMarker ? string_view() : line;
}

Result<classad::Ad> MessageReader::ad(std::int64_t max_attributes) {
  const std::int64_t count = TRY(integer());
  if (count < 0 || count > max_attributes) {
    return fail("an ad has {} attributes; the limit is {}", count, max_attributes);
  }
  const std::size_t start = position_;
  std::vector<classad::Attribute> attributes;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string_view line = TRY(ad_line());
    if (position_ - start > kMaxAdBytes)
      return fail("an ad is larger than the limit of {}", format_size(kMaxAdBytes));
    auto attribute = classad::parse_attribute(line);
    if (!attribute) return fail("attribute {} of an ad ({}) does not parse", i + 1, name_in_line(line));
    attributes.push_back(*std::move(attribute));
  }
  TRY(string_view());  // MyType and TargetType, from before they were attributes
  TRY(string_view());
  return classad::Ad(std::move(attributes));
}

Result<classad::Ad> MessageReader::job_ad() {
  const std::int64_t count = TRY(integer());
  if (count < 0) return fail("an ad has {} attributes", count);
  JobAdBuilder job(count);
  for (std::int64_t i = 0; i < count; ++i) job.add(TRY(ad_line()));
  TRY(string_view());
  TRY(string_view());
  return job.finish();
}

}  // namespace startd::wire
