// These types say what can be wrong with a record, and who hears of it. docs/formats.md has the three grades
// of fault. A fault's kind is its name in `onecopy check`.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "os/error.h"
#include "store/value.h"

namespace onecopy::pipeline {

using Found = std::optional<store::Value>;

// A place says where a record is, for messages.
struct Place {
  const std::string* file = nullptr;
  const char* list = "";
  size_t row = 0;
  int annotation = -1;  // within that record
  // A canonical record may name the label file and the line that it was read from.
  Found image_record;
  Found annotation_record;

  // Returns a path such as $.annotations[7].
  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::optional<std::string> label_file() const;
  // Returns the label file and line, or else the path and `field`, which may be empty.
  [[nodiscard]] std::string describe(std::string_view field) const;

  // These throw a BadRecord.
  [[noreturn]] void refuse(const char* kind, const char* field, const std::string& expected,
                           const std::string& found, const std::string& fix) const;
  [[noreturn]] void refuse(const char* kind, const char* field, const std::string& expected,
                           const Found& found, const std::string& fix) const;
};

struct RecordFault {
  const char* kind;
  Place place;
  const char* field;
  std::string problem;  // with its fix; empty for a remark
};

// This fault spoils one image or one annotation.
class BadRecord : public Error {
 public:
  explicit BadRecord(RecordFault fault);
  [[nodiscard]] const RecordFault& details() const { return details_; }

 private:
  RecordFault details_;
};

class FaultSink {
 public:
  virtual ~FaultSink() = default;

  virtual void spoiled(const BadRecord& error) = 0;
  // Reports a record that can be read, and is suspect.
  virtual void remark(const char* /*kind*/, const Place& /*place*/, const char* /*field*/) {}
  // Returns an empty sink like this one, for another thread. `merge` takes it back, as if its faults came
  // next.
  [[nodiscard]] virtual std::unique_ptr<FaultSink> branch() const = 0;
  virtual void merge(const FaultSink& branch) = 0;

  // Runs `step`. Returns false if that found the record spoiled.
  template <typename Step>
  bool attempt(const Step& step) {
    try {
      step();
      return true;
    } catch (const BadRecord& error) {
      spoiled(error);
      return false;
    }
  }
};

// The pipeline's sink throws the first fault, or with `skips` keeps its message and goes on.
class PipelineSink : public FaultSink {
 public:
  explicit PipelineSink(bool skips) : skips_(skips) {}

  void spoiled(const BadRecord& error) override;
  [[nodiscard]] std::unique_ptr<FaultSink> branch() const override {
    return std::make_unique<PipelineSink>(skips_);
  }
  void merge(const FaultSink& branch) override;
  [[nodiscard]] const std::string& first_message() const { return first_message_; }

 private:
  bool skips_;
  std::string first_message_;
};

// The sink of `onecopy check` counts every fault, and keeps the first ones of each kind.
class CheckSink : public FaultSink {
 public:
  struct Tally {
    size_t count = 0;
    std::vector<RecordFault> first;
  };

  explicit CheckSink(size_t kept_per_kind) : kept_per_kind_(kept_per_kind) {}

  void spoiled(const BadRecord& error) override { add(error.details()); }
  void remark(const char* kind, const Place& place, const char* field) override {
    add({kind, place, field, ""});
  }
  [[nodiscard]] std::unique_ptr<FaultSink> branch() const override {
    return std::make_unique<CheckSink>(kept_per_kind_);
  }
  void merge(const FaultSink& branch) override;
  [[nodiscard]] const std::map<std::string_view, Tally>& by_kind() const { return by_kind_; }

 private:
  void add(const RecordFault& fault);

  size_t kept_per_kind_;
  std::map<std::string_view, Tally> by_kind_;
};

}  // namespace onecopy::pipeline
