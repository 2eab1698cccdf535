#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/gil.h"
#include "bindings/store/from_python.h"
#include "bindings/store/table.h"
#include "bindings/store/text_codec.h"
#include "json/importer.h"
#include "store/varint.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;

Table open_store(int descriptor, const nb::bytes& name, bool is_disposable) {
  auto store = std::make_shared<const store::Store>(File(descriptor, to_string(name)), is_disposable);
  return {std::make_shared<Decoder>(std::move(store)), store::kRootTable};
}

// `source` is a path, or a dict of the paths of an object's members.
void import_json(nb::handle source, int descriptor, const nb::bytes& name, json::IndexedLists indexed,
                 int threads, size_t chunk_bytes, const nb::callable& on_progress) {
  const File target(descriptor, to_string(name));
  PyThreadState* const thread = PyThreadState_Get();
  const auto report = [&](uint64_t bytes) {
    const WithGil held(thread);
    check(PyErr_CheckSignals());
    call_python(on_progress, nb::int_(bytes));
  };
  const json::ImportOptions options{std::move(indexed), threads, chunk_bytes, report, python_transcoder};
  if (nb::isinstance<nb::bytes>(source)) {
    const File file(to_string(nb::borrow<nb::bytes>(source)));
    const WithoutGil released;
    return json::import_json(file, target, options);
  }
  json::MemberFiles members;
  for (const auto [member, path] : nb::cast<nb::dict>(source)) {
    members.emplace_back(nb::cast<std::string>(member), to_string(nb::cast<nb::bytes>(path)));
  }
  const WithoutGil released;
  json::import_json_members(members, target, options);
}

// Where a row that is a bytes object has its content in the file.
size_t content_offset(const Table& table, size_t row) {
  const store::Store& store = *table.decoder()->store();
  store::Cursor cursor = store.row(table.number(), row);
  if (cursor.tag() != store::Tag::kBytes) cursor.malformed();
  return store.offset_of(cursor.sized().data());
}

// The length of a first row of bytes, after which a second row of `size` bytes has its content at a
// multiple of 64 bytes in the file.
size_t alignment_padding(uint64_t size) {
  constexpr size_t kBothTagsAndFirstLength = 3;
  Buffer second_length;
  store::put_varint(second_length, size);
  return sizeof(store::Header) - kBothTagsAndFirstLength - second_length.size();
}

nb::bytes hash_file(const nb::bytes& path, int threads) {
  const File file(to_string(path));
  store::Hash128 hash{};
  {
    const WithoutGil released;
    hash = store::hash_file(file, threads);
  }
  return to_bytes(hash);
}

const store::Store& store_of(const Table& table) { return *table.decoder()->store(); }

}  // namespace

void bind_store(nb::module_& module) {
  module.attr("FORMAT_VERSION") = store::kVersion;
  module.attr("MAX_RECORD_BYTES") = store::kMaxRowBytes;
  module.attr("CHUNK_BYTES") = json::ImportOptions().chunk_bytes;
  module.def("open_store", open_store, "descriptor"_a, "name"_a, "is_disposable"_a);
  module.def("import_json", import_json);
  module.def("hash_file", hash_file);
  module.def("alignment_padding", alignment_padding);
  module.def("write_store", [](int descriptor, const nb::bytes& name, nb::handle items, bool is_dict,
                               std::vector<std::string> fields) {
    const auto kind = is_dict ? store::TableKind::kDict : store::TableKind::kList;
    write_store(File(descriptor, to_string(name)), items, {kind, std::move(fields)});
  });

  nb::class_<Table>(module, "Table")
      .def_prop_ro("identity", [](const Table& table) { return to_bytes(store_of(table).identity()); })
      .def_prop_ro("has_pickles", [](const Table& table) { return store_of(table).has_pickles(); })
      .def_prop_ro("number", &Table::number)
      .def_prop_ro("is_list", [](const Table& table) { return table.kind() == store::TableKind::kList; })
      .def_prop_ro("is_dict", [](const Table& table) { return table.kind() == store::TableKind::kDict; })
      .def(
          "verify", [](const Table& table) { store_of(table).verify(); }, nb::call_guard<WithoutGil>())
      .def("sibling", [](const Table& table, uint64_t number) { return Table(table.decoder(), number); })
      .def("whole", [](const Table& table) { return table.decoder()->decode_table(table.number()); })
      .def("__len__", &Table::size)
      .def("value", &Table::value)
      .def("value_without", &Table::value_without)
      .def("content_offset", content_offset)
      .def("key", &Table::key)
      .def("child", &Table::child)
      .def("find", &Table::find, "key"_a.none())
      .def("keys_may_repeat", &Table::keys_may_repeat);
}

}  // namespace onecopy::bindings
