#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <utility>

namespace ferry {

// Uninitialised bytes. Unlike a vector, a large block grows without being copied, and costs memory
// only where it is written.
class HeapBlock {
 public:
  HeapBlock() = default;
  HeapBlock(HeapBlock&& other) noexcept
      : data_(std::move(other.data_)), size_(std::exchange(other.size_, 0)) {}
  HeapBlock& operator=(HeapBlock&& other) noexcept {
    data_ = std::move(other.data_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  // Keeps the contents. False, with nothing changed, when there is no memory. `size` is not zero.
  [[nodiscard]] bool Resize(size_t size) {
    std::byte* old = data_.release();
    auto* moved = static_cast<std::byte*>(std::realloc(old, size));
    data_.reset(moved != nullptr ? moved : old);
    if (moved != nullptr) size_ = size;
    return moved != nullptr;
  }

  std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };
  std::unique_ptr<std::byte, Free> data_;
  size_t size_ = 0;
};

}  // namespace ferry
