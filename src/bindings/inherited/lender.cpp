#include "bindings/inherited/lender.h"

#include <ctime>

#include "bindings/inherited/copies.h"
#include "bindings/inherited/list_type.h"

namespace onecopy::bindings::inherited {
namespace {

// Small, so that copies are compared and freed while they are still in the processor's cache.
constexpr size_t kSweepBytes = 128 << 10;
// The program may be about to read these again, or have just the address of an array's data.
constexpr size_t kRecentLoans = 16;
constexpr size_t kReadNanoseconds = 20;
constexpr size_t kLoanNanoseconds = 200;
constexpr size_t kRecheckNanoseconds = 40;
constexpr size_t kReviewNanoseconds = 5'000'000;
constexpr double kFreeSeconds = 0.3;

// Before Python 3.12 any allocation may collect, and so run finalizers and switch threads.
class CollectorPause {
 public:
  CollectorPause() : was_enabled_(PyGC_Disable() != 0) {}
  CollectorPause(const CollectorPause&) = delete;
  CollectorPause& operator=(const CollectorPause&) = delete;
  ~CollectorPause() {
    if (was_enabled_) PyGC_Enable();
  }

 private:
  bool was_enabled_;
};

}  // namespace

Lender& lender() {
  static auto* const instance = new Lender;  // never destroyed: lists may be read until the very end
  return *instance;
}

size_t Lender::protect(const std::vector<PyObject*>& lists, Limits limits) {
  Account& account = accounts_.emplace_back(Account{.number = accounts_.size(), .limits = limits});
  for (PyObject* list : lists) adopt(list, account);
  return account.number;
}

void Lender::adopt(PyObject* list, Account& account) {
  if (!PyList_CheckExact(list)) return;
  PyTypeObject* type = lending_list_type();
  shelves_[list] = std::make_shared<Shelf>(Shelf{list, &account, std::vector<bool>(PyList_GET_SIZE(list))});
  account.records += PyList_GET_SIZE(list);
  Py_SET_TYPE(list, type);
}

void Lender::release(PyObject* list) noexcept {
  Py_SET_TYPE(list, &PyList_Type);
  if (const auto found = shelves_.find(list); found != shelves_.end()) {
    found->second->list = nullptr;
    shelves_.erase(found);
  }
}

PyObject* Lender::read(PyObject* list, Py_ssize_t index) noexcept {
  try {
    if (lent_bytes_ > 2 * held_bytes_ + kSweepBytes) take_back(kRecentLoans);
    if (unreviewed_nanoseconds_ > kReviewNanoseconds) review_time();
    if (const auto found = shelves_.find(list); found != shelves_.end()) lend(found->second, index);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory, so the real record goes
  }
  return Py_NewRef(PyList_GET_ITEM(list, index));
}

void Lender::lend(const std::shared_ptr<Shelf>& shelf, Py_ssize_t index) {
  Account& account = *shelf->account;
  charge(account, kReadNanoseconds);
  ++account.reads_in_batch;
  if (size_t(index) >= shelf->is_private.size() || shelf->is_private[index]) return;
  const CollectorPause pause;
  PyObject* original = PyList_GET_ITEM(shelf->list, index);
  Copier copier;
  nb::object copy = copier.copy(original);
  for (PyObject* inner : copier.long_lists) adopt(inner, account);
  if (copy.ptr() == original) return;
  const size_t bytes = copier.bytes + sizeof(Loan);
  loans_.push_back({shelf, index, original, bytes, copier.has_foreign_parts});
  PyList_SET_ITEM(shelf->list, index, copy.release().ptr());
  shelf->is_private[index] = true;
  lent_bytes_ += bytes;
  account.copied_bytes += bytes;
  account.kept_bytes += bytes;
  ++account.kept_records;
  charge(account, copier.nanoseconds + kLoanNanoseconds);
}

void Lender::note_assignment(PyObject* list, Py_ssize_t index) noexcept {
  const auto found = shelves_.find(list);
  if (found != shelves_.end() && size_t(index) < found->second->is_private.size())
    found->second->is_private[index] = true;
}

void Lender::note_slice(PyObject* list, Py_ssize_t count) noexcept {
  constexpr size_t kMostWorkers = 64;  // so a shard is at least this part of the list
  const auto found = shelves_.find(list);
  if (found != shelves_.end() && count * kMostWorkers >= found->second->account->records)
    close(*found->second->account, Retreat::kSliced);
}

// False while the loan must stay open.
bool Lender::settle(const Loan& loan) {
  Shelf& shelf = *loan.shelf;
  const bool has_slot = shelf.list != nullptr && loan.index < PyList_GET_SIZE(shelf.list);
  PyObject* copy = has_slot ? PyList_GET_ITEM(shelf.list, loan.index) : nullptr;
  const Verdict verdict = has_slot ? compare_copy(loan.original, copy) : Verdict::kEdited;
  if (verdict == Verdict::kHeld) {
    charge(*shelf.account, kRecheckNanoseconds);
    return false;
  }
  if (verdict == Verdict::kUntouched) {
    PyList_SET_ITEM(shelf.list, loan.index, loan.original);
    Py_DECREF(copy);  // whatever could have a finalizer is in the original too
    shelf.is_private[loan.index] = false;
    shelf.account->kept_bytes -= loan.bytes;
    --shelf.account->kept_records;
  } else if (loan.has_foreign_parts) {
    superseded_.push_back(loan.original);
  }  // Any other original is never freed: that would copy its pages, which cost nothing as they are.
  lent_bytes_ -= loan.bytes;
  return true;
}

void Lender::take_back(size_t spared) {
  superseded_.reserve(superseded_.size() + loans_.size());  // so that nothing fails halfway
  size_t left = loans_.size();
  std::erase_if(loans_, [&](const Loan& loan) { return left-- > spared && settle(loan); });
  held_bytes_ = lent_bytes_;
  review_memory();
}

// A copy that stays is larger than the pages that reading its original would have dirtied.
void Lender::review_memory() {
  for (Account& account : accounts_) {
    const bool keeps_many =
        2 * account.kept_bytes > account.copied_bytes || 4 * account.kept_records > account.records;
    if (keeps_many && account.kept_bytes > account.limits.kept_bytes) close(account, Retreat::kKept);
  }
}

void Lender::review_time() {
  unreviewed_nanoseconds_ = 0;
  double seconds = 0;
  Account* dearest = nullptr;
  for (Account& account : accounts_) {
    if (!account.is_open) continue;
    seconds += double(account.nanoseconds) * 1e-9;
    if (dearest == nullptr || account.nanoseconds > dearest->nanoseconds) dearest = &account;
  }
  if (dearest == nullptr) return;
  // The free seconds are for passing once through a list, not for scanning it in every batch.
  const double allowance = dearest->reads_in_batch > 2 * dearest->records ? 0 : kFreeSeconds;
  if (seconds > allowance + dearest->limits.share_of_time * double(std::clock()) / CLOCKS_PER_SEC)
    close(*dearest, Retreat::kScanned);
}

void Lender::charge(Account& account, size_t nanoseconds) {
  account.nanoseconds += nanoseconds;
  unreviewed_nanoseconds_ += nanoseconds;
}

void Lender::close(Account& account, Retreat retreat) noexcept {
  if (!account.is_open) return;
  account.is_open = false;
  account.retreat = retreat;
  for (auto next = shelves_.begin(); next != shelves_.end();) {
    const Shelf& shelf = *(next++)->second;
    if (shelf.account == &account) release(shelf.list);
  }
}

std::vector<std::pair<size_t, Retreat>> Lender::sweep() {
  take_back(0);
  for (PyObject* original : std::exchange(superseded_, {})) Py_DECREF(original);
  std::vector<std::pair<size_t, Retreat>> closed;
  for (Account& account : accounts_) {
    account.reads_in_batch = 0;
    if (!account.is_open && !std::exchange(account.is_reported, true))
      closed.emplace_back(account.number, account.retreat);
  }
  return closed;
}

}  // namespace onecopy::bindings::inherited
