// vcast for C++17: virtually synchronous group multicast. docs/cpp.md is its manual.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// - A failure throws vcast::Error.
// - Handles are move-only, and may be destroyed in any order. One that was moved from throws.
// - Any threads may share a handle. Their calls take turns where the C ABI needs that.
#pragma once

#include "vcast/node.hpp"
