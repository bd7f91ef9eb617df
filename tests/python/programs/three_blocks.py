"""Records three blocks with a different stall each, and prints their reports as JSON."""

import json

import nostall
from fake_work import STEPS, cuda, launch, on_device, pageable, pinned, prepare, size, streams

launch()
with nostall.profile(show=False) as frees:
    for step in range(STEPS):
        staging = pinned()
        launch(streams[step % 4], blocks=1)
        cuda.cuMemFreeHost(staging)  # [allocator]

launch()
with nostall.profile(show=False) as syncs:
    for _ in range(STEPS + 1):
        prepare()
        launch()
        cuda.cuStreamSynchronize(streams[0])  # [host_sync]

launch()
with nostall.profile(show=False) as copies:
    for step in range(STEPS + 2):
        stream = streams[step % 2]
        launch(stream, blocks=1)
        cuda.cuMemcpyHtoDAsync_v2(on_device, pageable, size, stream)  # [pageable_copy]

print(json.dumps([block.report for block in (frees, syncs, copies)]))
