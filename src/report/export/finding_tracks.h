// The findings, and the notes on the recording, as tracks at the top of a Perfetto trace.
#pragma once

#include "analysis/analysis.h"
#include "report/export/packets.h"

status write_finding_tracks(packet_writer *w, const analysis *a);
