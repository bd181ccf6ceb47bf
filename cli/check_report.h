// The verdicts of `ferry check`, for people and for programs.
#pragma once

#include <span>
#include <string>

#include "ferry/conformance.h"

namespace ferry::cli {

using Verdicts = std::span<const conformance::Verdict>;

// A matrix for each contract, the reason for each failure and skip, and a closing count.
std::string FormatMatrix(Verdicts verdicts);
std::string FormatJson(Verdicts verdicts);
std::string FormatJUnit(Verdicts verdicts);

}  // namespace ferry::cli
