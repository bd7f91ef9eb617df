"""Decodes one small image with nvCOMP again and again, which leaves the GPU almost empty."""

import cupy as cp
import numpy as np
from nvidia import nvcomp

ramp = np.add.outer(np.arange(512), np.arange(512)) // 7
image = (ramp + np.random.default_rng(0).integers(0, 3, ramp.shape)).astype(np.uint8).ravel()
codec = nvcomp.Codec(algorithm="Zstd", bitstream_kind=nvcomp.BitstreamKind.RAW)
frame = codec.encode(nvcomp.as_array(cp.asarray(image)))
for _ in range(100):
    decoded = codec.decode(frame)
cp.cuda.runtime.deviceSynchronize()
print("same:", (cp.asarray(decoded).get().view(np.uint8) == image).all())
