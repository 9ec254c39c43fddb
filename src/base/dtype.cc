#include "base/dtype.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.h"

namespace edgewise {
namespace {

/// A 16-bit IEEE-style float with `FractionBits` bits after the point.
template <int FractionBits>
class Float16 {
 public:
  Float16() = default;

  explicit Float16(double value) : bits_(std::signbit(value) ? kSign : 0) {
    const double magnitude = std::abs(value);
    if (std::isnan(value)) {
      bits_ |= kInfinity | (kOne / 2);
    } else if (std::isinf(value)) {
      bits_ |= kInfinity;
    } else if (magnitude > 0) {
      const int exponent = std::max(std::ilogb(magnitude), 1 - kBias);
      // Rounding up to the next power of two carries into the exponent field, as it should.
      const auto units =
          static_cast<int>(std::nearbyint(std::ldexp(magnitude, FractionBits - exponent)));
      bits_ |= std::min((exponent + kBias - 1) * kOne + units, kInfinity);
    }
  }

  explicit operator double() const {
    const int exponent = (bits_ & kInfinity) >> FractionBits;
    const int fraction = bits_ & (kOne - 1);
    double magnitude = fraction == 0 ? INFINITY : NAN;
    if ((bits_ & kInfinity) != kInfinity) {
      magnitude = std::ldexp(exponent == 0 ? fraction : kOne + fraction,
                             std::max(exponent, 1) - kBias - FractionBits);
    }
    return (bits_ & kSign) != 0 ? -magnitude : magnitude;
  }

 private:
  static constexpr int kSign = 0x8000;
  static constexpr int kOne = 1 << FractionBits;
  static constexpr int kInfinity = kSign - kOne;
  static constexpr int kBias = (1 << (14 - FractionBits)) - 1;

  uint16_t bits_;
};

/// Calls `visitor` with a value of the C++ type that stores `dtype`, and the type's name.
template <typename Visitor>
auto visit(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::kFloat32:  return visitor(float{}, "float32");
    case DType::kFloat64:  return visitor(double{}, "float64");
    case DType::kFloat16:  return visitor(Float16<10>{}, "float16");
    case DType::kBfloat16: return visitor(Float16<7>{}, "bfloat16");
    case DType::kInt8:     return visitor(int8_t{}, "int8");
    case DType::kInt16:    return visitor(int16_t{}, "int16");
    case DType::kInt32:    return visitor(int32_t{}, "int32");
    case DType::kInt64:    return visitor(int64_t{}, "int64");
    case DType::kUint8:    return visitor(uint8_t{}, "uint8");
    case DType::kUint16:   return visitor(uint16_t{}, "uint16");
    case DType::kUint32:   return visitor(uint32_t{}, "uint32");
    case DType::kUint64:   return visitor(uint64_t{}, "uint64");
    case DType::kBool:     return visitor(uint8_t{}, "bool");
  }
  // clang-format on
  fail("unknown element type {}", static_cast<int>(dtype));
}

int64_t truncate(double value) {
  constexpr double kLimit = 0x1p63;
  if (std::isnan(value)) return 0;
  if (value >= kLimit) return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -kLimit));
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(truncate(static_cast<double>(value)));
  } else {
    return static_cast<To>(static_cast<double>(value));
  }
}

template <typename To>
To load(DType dtype, const void* data, int64_t index) {
  return visit(dtype, [&](auto element, const char*) {
    std::memcpy(&element, static_cast<const char*>(data) + index * sizeof element, sizeof element);
    return convert<To>(element);
  });
}

template <typename From>
void store(DType dtype, void* data, int64_t index, From value) {
  if (dtype == DType::kBool) value = value != 0;
  visit(dtype, [&](auto element, const char*) {
    element = convert<decltype(element)>(value);
    std::memcpy(static_cast<char*>(data) + index * sizeof element, &element, sizeof element);
  });
}

}  // namespace

size_t size_of(DType dtype) {
  return visit(dtype, [](auto element, const char*) { return sizeof element; });
}

std::string_view name_of(DType dtype) {
  return visit(dtype, [](auto, const char* name) { return name; });
}

bool is_float(DType dtype) {
  return visit(dtype,
               [](auto element, const char*) { return !std::is_integral_v<decltype(element)>; });
}

std::optional<DType> dtype_from_code(int64_t code) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == code) return dtype;
  }
  return std::nullopt;
}

DType checked_dtype(int64_t code) {
  const std::optional<DType> dtype = dtype_from_code(code);
  require<UnsupportedError>(dtype.has_value(), "ONNX element type {} is not supported", code);
  return *dtype;
}

double load_float(DType dtype, const void* data, int64_t index) {
  return load<double>(dtype, data, index);
}

int64_t load_int(DType dtype, const void* data, int64_t index) {
  return load<int64_t>(dtype, data, index);
}

void store_float(DType dtype, void* data, int64_t index, double value) {
  store(dtype, data, index, value);
}

void store_int(DType dtype, void* data, int64_t index, int64_t value) {
  store(dtype, data, index, value);
}

}  // namespace edgewise
