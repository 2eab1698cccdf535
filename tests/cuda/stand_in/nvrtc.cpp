// This is a libnvrtc that compiles nothing, so that tests start quickly. Its output is the source, after a
// line that names the architecture. test_compiles.py has the real one.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "card.h"

namespace stand_in {
namespace {

constexpr std::array kKnownArchitectures{75, 80, 86, 90};
constexpr int kInvalidOption = 5;

struct Program {
  std::string source;
  std::string ptx;
  std::string cubin;
};

int size_of(const std::string& output, size_t* size) {
  *size = output.empty() ? 0 : output.size() + 1;
  return 0;
}

int copy_of(const std::string& output, char* to) {
  if (!output.empty()) std::memcpy(to, output.c_str(), output.size() + 1);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

EXPORTED const char* nvrtcGetErrorString(int /*result*/) { return "NVRTC_ERROR_INVALID_OPTION"; }

EXPORTED int nvrtcGetNumSupportedArchs(int* count) {
  *count = int(kKnownArchitectures.size());
  return 0;
}

EXPORTED int nvrtcGetSupportedArchs(int* architectures) {
  std::ranges::copy(kKnownArchitectures, architectures);
  return 0;
}

EXPORTED int nvrtcCreateProgram(Program** program, const char* source, const char* /*name*/,
                                int /*header_count*/, const char* const* /*headers*/,
                                const char* const* /*header_names*/) {
  *program = new Program{source, "", ""};
  return 0;
}

EXPORTED int nvrtcDestroyProgram(Program** program) {
  delete *program;
  *program = nullptr;
  return 0;
}

EXPORTED int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
  const auto has = [&](const std::string& option) {
    return std::find(options, options + count, option) != options + count;
  };
  for (const int known : kKnownArchitectures) {
    const std::string number = std::to_string(known);
    const bool is_real = has("--gpu-architecture=sm_" + number);
    if (!is_real && !has("--gpu-architecture=compute_" + number)) continue;
    program->ptx = ".target sm_" + number + "\n" + program->source;
    if (is_real) program->cubin = "cubin " + number + "\n" + program->source;
    return 0;
  }
  return kInvalidOption;
}

EXPORTED int nvrtcGetProgramLogSize(Program* /*program*/, size_t* size) { return size_of("", size); }
EXPORTED int nvrtcGetProgramLog(Program* /*program*/, char* log) { return copy_of("", log); }
EXPORTED int nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program->ptx, size); }
EXPORTED int nvrtcGetPTX(Program* program, char* ptx) { return copy_of(program->ptx, ptx); }
EXPORTED int nvrtcGetCUBINSize(Program* program, size_t* size) { return size_of(program->cubin, size); }
EXPORTED int nvrtcGetCUBIN(Program* program, char* cubin) { return copy_of(program->cubin, cubin); }

// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
