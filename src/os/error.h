#pragma once

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

namespace onecopy {

// Chooses the Python exception that an error becomes. kStorage is for a whole archive or server that fails,
// which says nothing of any one image.
enum class Fault : uint8_t { kSystem, kMissingFile, kBadInput, kDamagedStore, kBadImage, kStorage };

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  [[nodiscard]] Fault fault() const noexcept { return fault_; }

 private:
  Fault fault_;
};

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Fault fault, const Parts&... parts) {
  throw Error(fault, concat(parts...));
}

}  // namespace onecopy
