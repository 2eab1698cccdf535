// Lends a forked process private copies of the records in the lists that it inherited.
//
// A copy takes the original's slot, so the list's own storage is always the truth. The original comes
// back only in exchange for an exactly equal object that nothing else refers to, which is right whatever
// has happened to the list meanwhile. All else that is kept here only steers the cost.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "bindings/bindings.h"

namespace onecopy::bindings::inherited {

// Why lists got their real type back.
enum class Retreat : uint8_t { kScanned, kKept, kSliced };

// Past either, lists get their real type back.
struct Limits {
  size_t kept_bytes = 0;     // of copies that the program edits or holds on to
  double share_of_time = 0;  // of the process's CPU time, beyond a small allowance
};

class Lender {
 public:
  // Makes these real lists lend, on one account, whose number it returns.
  size_t protect(const std::vector<PyObject*>& lists, Limits limits);

  // A new reference to the item at a valid index. It runs no Python code, and cannot fail.
  PyObject* read(PyObject* list, Py_ssize_t index) noexcept;

  void note_assignment(PyObject* list, Py_ssize_t index) noexcept;
  void note_slice(PyObject* list, Py_ssize_t count) noexcept;

  // Gives the list its real type back.
  void release(PyObject* list) noexcept;

  // Takes back what it can. Returns the accounts that were closed since the last call.
  std::vector<std::pair<size_t, Retreat>> sweep();

 private:
  struct Account {
    size_t number = 0;
    Limits limits;
    size_t records = 0;
    size_t reads_in_batch = 0;
    size_t nanoseconds = 0;
    size_t copied_bytes = 0;
    size_t kept_bytes = 0;  // of copies that have not come back
    size_t kept_records = 0;
    bool is_open = true;
    bool is_reported = false;
    Retreat retreat = Retreat::kScanned;
  };

  struct Shelf {
    PyObject* list;  // borrowed; null once it is released
    Account* account;
    std::vector<bool> is_private;  // by slot: copying what the process made itself would gain nothing
  };

  struct Loan {
    std::shared_ptr<Shelf> shelf;
    Py_ssize_t index;
    PyObject* original;  // with the reference that the slot had
    size_t bytes;
    bool has_foreign_parts;
  };

  void adopt(PyObject* list, Account& account);
  void lend(const std::shared_ptr<Shelf>& shelf, Py_ssize_t index);
  bool settle(const Loan& loan);
  void take_back(size_t spared);
  void review_memory();
  void review_time();
  void charge(Account& account, size_t nanoseconds);
  void close(Account& account, Retreat retreat) noexcept;

  std::deque<Account> accounts_;
  std::unordered_map<PyObject*, std::shared_ptr<Shelf>> shelves_;
  std::vector<Loan> loans_;
  std::vector<PyObject*> superseded_;  // originals to be freed, which may run the program's finalizers
  size_t lent_bytes_ = 0;
  size_t held_bytes_ = 0;  // what the last sweep could not take back
  size_t unreviewed_nanoseconds_ = 0;
};

Lender& lender();

}  // namespace onecopy::bindings::inherited
