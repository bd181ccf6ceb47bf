// What packed functions take and return.
#pragma once

#include <concepts>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "ferry/bytes.h"
#include "ferry/device_id.h"
#include "ferry/dtype.h"

namespace ferry {

enum class ValueKind : uint8_t {
  kNone,
  kBool,
  kInt,
  kFloat,
  kPointer,
  kDType,
  kDevice,
  kText,
  kBytes,
  kTensor,
  kFunction,
  kModule,
  kObject,
};

// "int", "text" and so on.
std::string_view KindName(ValueKind kind);

namespace internal {
// Tensor, Function, Module and Object: shared handles that a Value holds by reference.
template <class T>
concept Handle = requires { T::kValueKind; };

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
}  // namespace internal

// Immutable, and cheap to copy.
class Value {
 public:
  Value() = default;
  Value(std::nullptr_t) {}
  Value(std::same_as<bool> auto value) : kind_(ValueKind::kBool), scalar_{.integer = value} {}
  template <internal::Integer T>
  Value(T value) : kind_(ValueKind::kInt), scalar_{.integer = static_cast<int64_t>(value)} {
    above_int64_ = std::is_unsigned_v<T> && scalar_.integer < 0;
  }
  Value(std::floating_point auto value)
      : kind_(ValueKind::kFloat), scalar_{.real = static_cast<double>(value)} {}
  Value(std::same_as<void*> auto value) : kind_(ValueKind::kPointer), scalar_{.pointer = value} {}
  Value(DType value) : kind_(ValueKind::kDType), scalar_{.dtype = value} {}
  Value(DeviceId value) : kind_(ValueKind::kDevice), scalar_{.device = value} {}
  // Text and bytes are copied.
  Value(const char* text) : Value(std::string_view(text)) {}
  Value(const std::string& text) : Value(std::string_view(text)) {}
  Value(std::string_view text) : Value(Borrow(text)) { Own(); }
  Value(Bytes bytes) : Value(Borrow(bytes)) { Own(); }
  // An empty handle gives none.
  template <internal::Handle T>
  Value(const T& handle)
      : kind_(handle ? T::kValueKind : ValueKind::kNone), owner_(handle.impl()) {}
  template <class T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : Value()) {}

  // Refer to the caller's memory, for the length of a call. A copy of such a value owns its bytes,
  // so a callee that keeps an argument is safe.
  static Value Borrow(std::string_view text) {
    return Share(ValueKind::kText, AsBytes(text), nullptr);
  }
  static Value Borrow(Bytes bytes) { return Share(ValueKind::kBytes, bytes, nullptr); }
  // Text or bytes that `owner` keeps alive and unchanged.
  static Value Share(ValueKind kind, Bytes bytes, std::shared_ptr<const void> owner) {
    Value value;
    value.kind_ = kind;
    value.scalar_.data = bytes.data();
    value.size_ = bytes.size();
    value.owner_ = std::move(owner);
    return value;
  }

  Value(const Value& other)
      : kind_(other.kind_),
        above_int64_(other.above_int64_),
        scalar_(other.scalar_),
        size_(other.size_),
        owner_(other.owner_) {
    if (size_ > 0 && !owner_) Own();
  }
  Value(Value&&) noexcept = default;
  Value& operator=(const Value& other) { return *this = Value(other); }
  Value& operator=(Value&&) noexcept = default;
  ~Value() = default;

  ValueKind kind() const { return kind_; }
  bool is_none() const { return kind_ == ValueKind::kNone; }

  // The value as a T, which is any type that a Value is made from. Integers are checked for range.
  // An int serves as a float, and 0 or 1 as a bool; a bool as an int; text as the dtype it names.
  // A string_view or Bytes lasts as long as this value.
  template <class T>
  Result<T> As() const {
    T typed{};
    if (Read(typed)) return typed;
    return Fail(Code::kInvalidArgument, "expected {}, got {}", TypeName<T>(), Describe());
  }

  // The same without a message: false, if the value is not a T.
  template <class T>
  bool Read(T& out) const;

  template <class T>
  static std::string TypeName();

  // For messages: `int 7`, `text "abc"`, `tensor float32[2, 3] on cpu:0`.
  std::string Describe() const;

 private:
  void Own();
  bool ReadDType(DType& out) const;
  Bytes bytes() const { return {scalar_.data, size_}; }

  template <class T, class Held>
  bool ReadIf(bool matches, T& out, const Held& held) const {
    if (matches) out = static_cast<T>(held);
    return matches;
  }

  union Scalar {
    int64_t integer;
    double real;
    void* pointer;
    const std::byte* data;
    DType dtype;
    DeviceId device;
  };

  ValueKind kind_ = ValueKind::kNone;
  bool above_int64_ = false;
  Scalar scalar_{.integer = 0};
  size_t size_ = 0;
  std::shared_ptr<const void> owner_;
};

using Args = std::span<const Value>;

template <class T>
bool Value::Read(T& out) const {
  using enum ValueKind;
  const bool integral = kind_ == kInt || kind_ == kBool;
  if constexpr (std::same_as<T, Value>) {
    out = *this;
    return true;
  } else if constexpr (internal::Optional<T>) {
    typename T::value_type present{};
    const bool is_present = !is_none() && Read(present);
    out = is_present ? T(std::move(present)) : T();
    return is_present || is_none();
  } else if constexpr (internal::Handle<T>) {
    if (kind_ == T::kValueKind) out = T(std::static_pointer_cast<const typename T::Impl>(owner_));
    return kind_ == T::kValueKind;
  } else if constexpr (std::same_as<T, bool>) {
    return ReadIf(integral && (scalar_.integer == 0 || scalar_.integer == 1), out, scalar_.integer);
  } else if constexpr (internal::Integer<T>) {
    const bool fits = above_int64_ ? std::is_unsigned_v<T> && sizeof(T) == sizeof(uint64_t)
                                   : integral && std::in_range<T>(scalar_.integer);
    return ReadIf(fits, out, scalar_.integer);
  } else if constexpr (std::floating_point<T>) {
    return ReadIf(kind_ == kFloat, out, scalar_.real) ||
           ReadIf(kind_ == kInt && !above_int64_, out, scalar_.integer);
  } else if constexpr (std::same_as<T, void*>) {
    return ReadIf(kind_ == kPointer, out, scalar_.pointer) || ReadIf(is_none(), out, nullptr);
  } else if constexpr (std::same_as<T, DType>) {
    return ReadDType(out);
  } else if constexpr (std::same_as<T, DeviceId>) {
    return ReadIf(kind_ == kDevice, out, scalar_.device);
  } else if constexpr (std::same_as<T, Bytes>) {
    return ReadIf(kind_ == kBytes, out, bytes());
  } else {
    static_assert(std::same_as<T, std::string> || std::same_as<T, std::string_view>,
                  "a Value cannot hold this type");
    return ReadIf(kind_ == kText, out, AsText(bytes()));
  }
}

template <class T>
std::string Value::TypeName() {
  if constexpr (internal::Optional<T>) {
    return TypeName<typename T::value_type>() + " or none";
  } else if constexpr (internal::Handle<T>) {
    return std::string(KindName(T::kValueKind));
  } else if constexpr (internal::Integer<T> && !std::same_as<T, int64_t>) {
    return DType::Of<T>().ToString();
  } else {
    return std::string(KindName(Value(T{}).kind()));
  }
}

}  // namespace ferry
