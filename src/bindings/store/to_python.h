#pragma once

#include <memory>
#include <vector>

#include "bindings/bindings.h"
#include "store/reader.h"

namespace onecopy::bindings {

// Makes fresh Python objects of a store's values. Needs the GIL.
class Decoder {
 public:
  explicit Decoder(std::shared_ptr<const store::Store> store);

  [[nodiscard]] const std::shared_ptr<const store::Store>& store() const { return store_; }

  // Reads the value at `cursor`, of a row of `table`, and steps past it.
  nb::object decode(store::Cursor& cursor, uint64_t table = store::kRootTable);
  // Reads the same, but if it is a dict, leaves out the member `key` and makes no objects for that.
  nb::object decode_without(store::Cursor cursor, uint64_t table, const nb::str& key);
  nb::object decode_table(uint64_t table);
  // A tuple of the very strings that decoded dicts of this shape have as keys.
  nb::object shape_keys(uint32_t number) { return shape(number).keys; }

 private:
  struct Place {
    // Tables are numbered in the order of the text. Holding to that, no file can make us read one twice.
    uint64_t* last_table;
    int depth;
  };
  struct Shape {
    uint32_t number = UINT32_MAX;
    nb::object keys;       // a tuple
    nb::object prototype;  // a dict of those keys: copying it beats building one
  };

  template <typename Decode>
  nb::object blaming_the_store(Decode decode);
  nb::object value(store::Cursor& cursor, Place place);
  nb::object container(store::Tag tag, store::Cursor& cursor, Place place);
  nb::object list(store::Cursor& cursor, size_t count, Place place);
  nb::object shaped_dict(store::Cursor& cursor, Place place);
  nb::object table(uint64_t number, Place place);
  const Shape& shape(uint32_t number);

  std::shared_ptr<const store::Store> store_;
  std::vector<Shape> shapes_;  // a cache of fixed size, so odd data cannot make it grow
};

}  // namespace onecopy::bindings
