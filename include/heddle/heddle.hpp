// All that building, compiling and launching a kernel takes. The analyses and the tools for writing a
// transform have headers of their own.
#pragma once

#include "heddle/builder.hpp"
#include "heddle/compile.hpp"
#include "heddle/contract.hpp"
#include "heddle/device.hpp"
#include "heddle/error.hpp"
#include "heddle/import.hpp"
#include "heddle/replay.hpp"
#include "heddle/saved.hpp"
#include "heddle/serialize.hpp"
#include "heddle/specializing.hpp"
#include "heddle/text.hpp"
#include "heddle/verify.hpp"
