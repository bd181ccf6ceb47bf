#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace ferry {

// A first-in, first-out queue that, unlike std::deque, allocates nothing while its length is
// steady.
template <class T>
class RingQueue {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  T& operator[](size_t index) { return slots_[(head_ + index) & (slots_.size() - 1)]; }
  T& front() { return slots_[head_]; }

  void push(T&& item) {
    if (size_ == slots_.size()) Grow();
    (*this)[size_++] = std::move(item);
  }

  T pop() {
    T item = std::move(front());
    head_ = (head_ + 1) & (slots_.size() - 1);
    --size_;
    return item;
  }

 private:
  void Grow() {
    std::vector<T> larger(std::max<size_t>(2 * size_, 8));
    for (size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    head_ = 0;
  }

  std::vector<T> slots_;  // a power of two of them
  size_t head_ = 0;
  size_t size_ = 0;
};

}  // namespace ferry
