// Reads the two forms of a raw CPUID dump. Lines of any other form are headings or comments.
//
//   basic_cpuid[1]=00a00f11 00800800 7eda320b 178bfbff               libcpuid
//   CPUID 00000007: 00000000-219C97A9-0040069C-00000010 [SL 00]      AIDA64
//
// libcpuid's own reader drops the subleaves of leaf 7 and reports success for files that it cannot read.
#include "probes/base/text.h"
#include "probes/cpu/cpuid.h"
#include "probes/cpu/hwloc_reading.h"

namespace startd::probes {
namespace {

constexpr std::size_t kMaxDumpLineBytes = 256;

struct DumpLine {
  std::uint32_t leaf = 0;
  std::optional<std::uint32_t> subleaf;  // older AIDA64 dumps just repeat the leaf
  Registers registers;
};

// Which leaf an entry of one of libcpuid's arrays is.
std::optional<DumpLine> libcpuid_entry(std::string_view array, std::string_view position) {
  const auto number = parse_integer(position);
  if (!number || !std::in_range<std::uint16_t>(*number)) return std::nullopt;
  const auto index = static_cast<std::uint32_t>(*number);
  if (array == "basic_cpuid") return DumpLine{index, 0};
  if (array == "ext_cpuid") return DumpLine{kExtendedLeaves + index, 0};
  if (array == "intel_fn4") return DumpLine{4, index};
  if (array == "intel_fn11") return DumpLine{0xb, index};
  if (array == "amd_fn8000001dh") return DumpLine{kExtendedLeaves + 0x1d, index};
  if (array == "amd_fn80000026h") return DumpLine{kExtendedLeaves + 0x26, index};
  return std::nullopt;
}

std::optional<DumpLine> aida_entry(const std::vector<std::string>& words) {
  const auto leaf = parse_hex(words[1]);
  if (!leaf) return std::nullopt;
  return DumpLine{*leaf, words.size() >= 8 && words[6] == "SL" ? parse_hex(words[7]) : std::nullopt};
}

std::optional<DumpLine> parse_dump_line(std::string_view text) {
  const std::vector<std::string> words = split(text.substr(0, kMaxDumpLineBytes), " \t:-=[]");
  if (words.size() < 6) return std::nullopt;
  std::optional<DumpLine> line = words[0] == "CPUID" ? aida_entry(words) : libcpuid_entry(words[0], words[1]);
  if (!line) return std::nullopt;
  auto word = words.begin() + 2;
  for (auto target : {&Registers::eax, &Registers::ebx, &Registers::ecx, &Registers::edx}) {
    const auto value = parse_hex(*word);
    if (!value || word->size() != 8) return std::nullopt;
    line->registers.*target = *value;
    ++word;
  }
  return line;
}

// A dump that was cut short would look like an older processor.
Result<> check_complete(const CpuidLeaves& leaves) {
  if (!leaves.supports(1) || (leaves.recorded(1) && leaves.get(1).eax == 0))
    return fail("its registers are empty");
  const bool has_sse2 = bits(leaves.get(1).edx, 26, 26) != 0;  // every such processor has extended leaves
  for (const std::uint32_t leaf : {1U, 7U, kExtendedLeaves, kExtendedLeaves + 1}) {
    const bool expected = leaves.supports(leaf) || (leaf == kExtendedLeaves && has_sse2);
    if (expected && !leaves.recorded(leaf))
      return fail("incomplete: CPUID leaf {:#x} is missing or damaged", leaf);
  }
  return {};
}

}  // namespace

Result<std::vector<CpuidLeaves>> parse_cpuid_dump(std::string_view text) {
  std::vector<CpuidLeaves> threads;
  DumpLine previous;
  while (!text.empty()) {
    const std::string_view text_line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text_line.size() + 1, text.size()));
    std::optional<DumpLine> line = parse_dump_line(text_line);
    if (!line) continue;
    if (line->leaf == 0) {
      if (std::ssize(threads) == kMaxDescribedThreads)
        return fail("holds more than {} CPUs", kMaxDescribedThreads);
      threads.emplace_back();
      line->subleaf = 0;
    }
    if (!line->subleaf) line->subleaf = line->leaf == previous.leaf ? previous.subleaf.value_or(0) + 1 : 0;
    if (!threads.empty()) threads.back().set(line->leaf, *line->subleaf, line->registers);
    previous = *line;
  }
  if (threads.empty())
    return fail("not a CPUID dump of an x86 processor; write one with cpuid_tool --save=FILE");
  TRY(check_complete(threads.front()));
  std::erase_if(threads, [](const CpuidLeaves& leaves) { return leaves.get(1).eax == 0; });
  return threads;
}

}  // namespace startd::probes
