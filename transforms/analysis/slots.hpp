// Tells the slots of a ring of staging buffers apart, in far less time than the prover would take.
#pragma once

#include "heddle/accesses.hpp"

namespace heddle {

/// Whether two views of one buffer surely lie at different indices of its first axis. With a loop, the second
/// is taken in a later trip of that; with none, in the same trip.
bool are_other_slots(AccessTrace& trace, ViewId first, ViewId second, NodeId loop);

}  // namespace heddle
