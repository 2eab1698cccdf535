#pragma once

#include <string>

namespace onecopy {

// A shared library that is loaded at run time. It is never unloaded, since it may have threads of its own.
class Library {
 public:
  // `name` is a path, or a name for the system to look for. Throws an Error with the system's reason.
  explicit Library(const std::string& name);

  // Throws an Error if the library has no such symbol.
  [[nodiscard]] void* find(const char* symbol) const;

 private:
  std::string name_;
  void* handle_;
};

// This is a C function of a library, with its name for messages.
template <typename Signature>
struct Symbol {
  Symbol(const Library& library, const char* symbol)
      : name(symbol), call(reinterpret_cast<Signature*>(library.find(symbol))) {}

  const char* name;
  Signature* call;
};

}  // namespace onecopy
