"""Stream a minute of digits with poemflow's own client, from a camera that tips over for a while.

POEMFLOW_KAFKA=127.0.0.1:9092 python examples/camera.py
"""

import time
from itertools import cycle, islice

import numpy as np

import poemflow
from poemflow.demo.digits import load_digits
from poemflow.demo.traffic import EPISODE

_, unseen = load_digits()
frames = cycle(unseen.pixels)

with poemflow.Client() as client:
    for caption, count, quarter_turns in EPISODE:
        print(caption, flush=True)
        for _ in range(count // 20):
            images = [np.rot90(frame, quarter_turns) for frame in islice(frames, 20)]
            client.publish(images, source="camera")
            time.sleep(0.2)
