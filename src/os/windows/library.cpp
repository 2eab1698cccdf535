#include "os/library.h"

#include "os/error.h"
#include "os/windows/win32.h"

namespace onecopy {

Library::Library(const std::string& name) : name_(name) {
  // What a library depends on is looked for beside it, and never in the working folder.
  const bool is_path = name.find_first_of("/\\") != std::string::npos;
  const std::wstring wide = is_path ? win32::full_path(name) : win32::to_utf16(name);
  const DWORD places = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | (is_path ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0);
  handle_ = ::LoadLibraryExW(wide.c_str(), nullptr, places);
  if (handle_ == nullptr) fail(Fault::kSystem, name, " does not load (error ", ::GetLastError(), ")");
}

void* Library::find(const char* symbol) const {
  const FARPROC address = ::GetProcAddress(static_cast<HMODULE>(handle_), symbol);
  if (address == nullptr) fail(Fault::kSystem, name_, " has no function ", symbol);
  return reinterpret_cast<void*>(address);
}

}  // namespace onecopy
