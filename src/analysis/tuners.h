// Recognises the code with which libraries time their own kernels, in order to choose among them.
#pragma once

#include "profile/profile.h"

// `caller` is the frame outside `frame`.
bool frame_is_tuner(const profile *p, const frame_row *frame, const frame_row *caller);
