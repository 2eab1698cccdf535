// Preloaded, it makes each read of a file under $SLOW_FOLDER wait for $SLOW_MICROSECONDS, as a network would.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <string>
#include <string_view>

extern "C" ssize_t pread(int descriptor, void* into, size_t count, off_t offset) {
  static const auto real = reinterpret_cast<decltype(&pread)>(dlsym(RTLD_NEXT, "pread"));
  static const char* const folder = std::getenv("SLOW_FOLDER");
  static const char* const delay = std::getenv("SLOW_MICROSECONDS");
  std::array<char, 4096> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  if (folder != nullptr && delay != nullptr && readlink(link.c_str(), path.data(), path.size() - 1) > 0 &&
      std::string_view(path.data()).starts_with(folder)) {
    usleep(std::atoi(delay));
  }
  return real(descriptor, into, count, offset);
}
