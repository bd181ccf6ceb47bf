#pragma once

#include "device/event_state.h"
#include "ferry/value.h"

namespace ferry {

// The event inside a Future.
class FutureState : public EventState {
 public:
  using EventState::EventState;

  Value value;  // set before it completes
};

}  // namespace ferry
