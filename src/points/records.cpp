#include "points/records.h"

#include "os/buffer.h"
#include "os/error.h"

namespace onecopy::points {
namespace {

using Member = std::optional<store::Value>;

std::string bytes_in(const Member& member) { return member ? member->bytes().value_or("") : ""; }

template <typename Item>
std::vector<Item> items_in(const Member& member) {
  const std::string bytes = bytes_in(member);
  std::vector<Item> items(bytes.size() / sizeof(Item));
  for (size_t i = 0; i < items.size(); ++i) items[i] = load<Item>(&bytes[i * sizeof(Item)]);
  return items;
}

std::vector<Instance> instances_in(const Member& boxes, const Member& labels) {
  const auto numbers = items_in<int64_t>(labels);
  std::vector<Instance> instances;
  for (const Box& box : items_in<Box>(boxes)) instances.push_back({box, numbers.at(instances.size())});
  return instances;
}

SweepRecord sweep_in(const store::Value& record) {
  const auto [path, pose, age] = members_of(record, "path", "pose", "age");
  return {bytes_in(path), items_in<decltype(SweepRecord::pose)>(pose).at(0), items_in<float>(age).at(0)};
}

}  // namespace

FrameRecord::FrameRecord(const store::Store& frames, size_t row) {
  const auto [fault, file, listed, boxes, labels, ground, noted] =
      members_of(store::Value(frames.row(store::kRootTable, row)), "fault", "path", "sweeps", "boxes",
                 "labels", "plane", "note");
  if (fault) fail(Fault::kBadInput, fault->string().value_or(""));
  path = bytes_in(file);
  if (listed) {
    sweeps.emplace();
    for (const store::Value& sweep : listed->items().value_or(std::vector<store::Value>()))
      sweeps->push_back(sweep_in(sweep));
  }
  instances = instances_in(boxes, labels);
  if (ground) plane = items_in<std::array<double, 4>>(ground).at(0);
  note = bytes_in(noted);
}

std::vector<int64_t> labels_of_frame(const store::Store& frames, size_t row) {
  return items_in<int64_t>(members_of(store::Value(frames.row(store::kRootTable, row)), "labels")[0]);
}

ObjectRecord::ObjectRecord(const store::Store& objects, size_t row)
    : record_(objects.row(store::kRootTable, row)) {
  const auto [boxes, labels] = members_of(record_, "boxes", "labels");
  instance = instances_in(boxes, labels).at(0);
}

std::string ObjectRecord::points() const { return bytes_in(members_of(record_, "points")[0]); }

}  // namespace onecopy::points
