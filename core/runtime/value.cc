#include "ferry/value.h"

#include <array>
#include <cstring>

#include "base/text.h"
#include "ferry/module.h"
#include "ferry/object.h"
#include "ferry/tensor.h"

namespace ferry {

std::string_view KindName(ValueKind kind) {
  static constexpr std::array kNames = {"none",     "bool",   "int",   "float", "pointer",
                                        "dtype",    "device", "text",  "bytes", "tensor",
                                        "function", "module", "object"};
  return kNames[static_cast<size_t>(kind)];
}

void Value::Own() {
  if (size_ == 0) return;
  auto copy = std::make_shared_for_overwrite<std::byte[]>(size_);
  std::memcpy(copy.get(), scalar_.data, size_);
  scalar_.data = copy.get();
  owner_ = std::move(copy);
}

bool Value::ReadDType(DType& out) const {
  if (kind_ != ValueKind::kText) return ReadIf(kind_ == ValueKind::kDType, out, scalar_.dtype);
  const Result<DType> parsed = DType::Parse(AsText(bytes()));
  if (parsed) out = *parsed;
  return parsed.has_value();
}

std::string Value::Describe() const {
  switch (kind_) {
    case ValueKind::kNone:
      return "none";
    case ValueKind::kBool:
      return fmt::format("bool {}", scalar_.integer != 0);
    case ValueKind::kInt:
      return above_int64_ ? fmt::format("int {}", static_cast<uint64_t>(scalar_.integer))
                          : fmt::format("int {}", scalar_.integer);
    case ValueKind::kFloat:
      return fmt::format("float {}", scalar_.real);
    case ValueKind::kPointer:  // a message may reach a peer, which never sees an address
      return scalar_.pointer == nullptr ? "null pointer" : "pointer";
    case ValueKind::kDType:
      return "dtype " + scalar_.dtype.ToString();
    case ValueKind::kDevice:
      return "device " + scalar_.device.ToString();
    case ValueKind::kText:
      return "text " + Quote(AsText(bytes()), 60);
    case ValueKind::kBytes:
      return fmt::format("{} bytes", size_);
    case ValueKind::kTensor:
      return "tensor " + As<Tensor>()->ToString();
    case ValueKind::kFunction:
      return "function " + Quote(As<Function>()->name());
    case ValueKind::kModule:
      return "module of kind " + Quote(As<Module>()->kind());
    case ValueKind::kObject:
      return "object of type " + Quote(As<Object>()->type_name());
  }
  return "nothing";
}

}  // namespace ferry
