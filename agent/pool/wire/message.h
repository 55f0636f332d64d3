// The values inside one CEDAR message: integers, strings, raw bytes and ads.
//
// Strings are laid out differently on clear and encrypted streams; everything after a handshake is
// encrypted, so that is the default. A reader fails on short or malformed input and never quotes a value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "probes/base/result.h"
#include "slots/classad/ad.h"

namespace startd::wire {

inline constexpr std::size_t kMaxMessageBytes = std::size_t{16} << 20;
// Parsed, an ad can take 70 times its text.
inline constexpr std::size_t kMaxAdBytes = std::size_t{2} << 20;
inline constexpr std::int64_t kMaxAdAttributes = 100'000;
// A job's ad may hold long strings, such as lists of files. Those take no more memory than their text.
inline constexpr std::size_t kMaxJobAdBytes = std::size_t{64} << 20;
// With its attributes. Below the parser's own limit, since a claim's record holds the ad as one expression.
inline constexpr int kMaxJobAdTerms = 240'000;
// In an ad from job_ad(): why the job cannot run.
inline constexpr std::string_view kAdProblemAttribute = "AgentAdProblem";

enum class Encoding { clear, encrypted };

class MessageWriter {
 public:
  explicit MessageWriter(Encoding encoding = Encoding::encrypted) : encoding_(encoding) {}

  MessageWriter& integer(std::int64_t value);
  // Stops at a NUL.
  MessageWriter& string(std::string_view text);
  MessageWriter& null_string();
  MessageWriter& bytes(std::string_view raw);
  // Line breaks inside strings become spaces: the old syntax cannot carry them.
  MessageWriter& ad(const classad::Ad& ad);
  // Both ads as one; `extra` wins where both have a name.
  MessageWriter& ad(const classad::Ad& ad, const classad::Ad& extra);

  const std::string& data() const { return data_; }

 private:
  Encoding encoding_;
  std::string data_;
};

class MessageReader {
 public:
  // `is_abridged`: long strings lack parts, so the lengths before them are wrong.
  explicit MessageReader(std::string data, Encoding encoding = Encoding::encrypted, bool is_abridged = false)
      : encoding_(encoding), is_abridged_(is_abridged), data_(std::move(data)) {}

  Result<std::int64_t> integer();
  // A null string reads as empty.
  Result<std::string> string();
  // The view lasts as long as the reader stays where it is.
  Result<std::string_view> bytes(std::size_t count);
  // One `name = value` of an ad, which begins with their number. Valid for as long as the reader is.
  Result<std::string_view> ad_line();
  Result<classad::Ad> ad(std::int64_t max_attributes = kMaxAdAttributes);
  // A job that is refused comes again in every cycle, ahead of its owner's others. So an ad that is past a
  // limit, or has an attribute that does not parse, is read in part and gets kAdProblemAttribute.
  Result<classad::Ad> job_ad();

  // Optional trailing fields are told by this.
  bool at_end() const { return position_ == data_.size(); }

 private:
  Result<std::string_view> string_view();

  Encoding encoding_;
  bool is_abridged_;
  std::string data_;
  std::size_t position_ = 0;
};

}  // namespace startd::wire
