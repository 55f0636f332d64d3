// Ads come from the network. These bound the stack, memory and time that one can take.
#pragma once

#include <cstddef>

namespace startd::classad {

// The height of an expression's tree. A run of operators of equal precedence is one level, however long.
inline constexpr int kMaxNesting = 1000;
// The literals and tree nodes in one expression, or in one ad in new syntax or JSON.
inline constexpr int kMaxTerms = 250'000;

// Nesting during evaluation, through attributes too. A circular reference ends here.
inline constexpr int kMaxEvaluationDepth = 2000;
// One evaluation. A step is an operand, a list item, a move of the regular expression matcher, or
// kBytesPerStep bytes of text read or made.
inline constexpr std::size_t kMaxEvaluationSteps = 1'000'000;
inline constexpr std::size_t kBytesPerStep = 8;
inline constexpr unsigned kMaxRegexMemoryKiB = 8192;

}  // namespace startd::classad
