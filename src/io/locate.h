#pragma once

#include <string>

namespace onecopy::io {

// The path of a data set's file: its name as written, or else as Windows meant it.
std::string locate(const std::string& folder, std::string name);

}  // namespace onecopy::io
