"""Programs whose cause has a shape, each beside one that only looks like it."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("site-packages")))
import arrays
from arrays import compute, download, fill_gpu, operate, upload, wait

STEPS, ITEMS, MIB = 12, 200, 1 << 20


def reads_each_item():
    for _ in range(STEPS):
        fill_gpu(1)
        for item in range(ITEMS):  # [item_loop]
            if download(operate(item)):  # [read_item]
                operate(item)
    wait()


def updates_each_item():
    for _ in range(STEPS):
        fill_gpu(1)
        for item in range(ITEMS):
            operate(item)  # [update_item]
    wait()


def runs_layers():
    for _ in range(STEPS):
        value = fill_gpu(1)
        for layer in range(ITEMS):
            value = operate((value, layer))
    wait()


def iterates_until_done():
    for _ in range(STEPS * 10):
        value = operate()
        for _ in range(ITEMS // 10):
            value = operate(value)
        if not download(value):
            break


def make_table():
    compute(6)  # [make_table]
    return bytes(8 * MIB)


def uploads_a_constant():
    for _ in range(STEPS):
        table = make_table()
        compute(1)
        upload(table)  # [upload_table]
        fill_gpu(2)
    wait()


def uploads_batches():
    batches = [bytes([number]) * 8 * MIB for number in range(4)]
    for step in range(STEPS * 2):
        upload(batches[step % len(batches)])
        fill_gpu(1)
    wait()


def make_batch(step):
    compute(4)  # [make_batch]
    return bytes([step]) * 8 * MIB


def makes_each_batch():
    for step in range(STEPS):
        batch = make_batch(step)
        upload(batch)  # [upload_batch]
        fill_gpu(1)
    wait()


def shares_a_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(3)]
    try:
        for _ in range(STEPS):
            compute(10)
            fill_gpu(1)
        wait()
    finally:
        for rival in rivals:
            rival.kill()


def smooth(data):
    compute(8)  # [smooth]
    return data


def smooths_on_the_host():
    for _ in range(STEPS):
        data = download(fill_gpu(4), MIB)  # [download]
        smoothed = smooth(data)
        upload(smoothed)
    wait()


def prepares_after_a_download():
    for step in range(STEPS):
        download(fill_gpu(10), MIB)
        smooth(step)
    wait()


def trains_on_each_item():
    for _ in range(STEPS):
        for item in range(ITEMS):
            operate(item)  # [item_loss]
        arrays.backward(ITEMS, 30)  # [backward]
        arrays.step()
    wait()


def trains_then_updates_each_item():
    for _ in range(STEPS):
        operate()
        arrays.backward(ITEMS, 30)  # [unrelated_backward]
        arrays.step()
        for item in range(ITEMS):
            operate(item)
    wait()


def joins_results():
    for step in range(2 * STEPS):
        fill_gpu(2)
        arrays.concatenate(1000)  # [join_parts]
        arrays.concatenate(300 * step)  # [join_results]
    wait()


def joins_then_updates_each_item():
    for step in range(2 * STEPS):
        arrays.concatenate(1000 * step)
        for item in range(2 * ITEMS):
            operate(item)  # [update_after_join]
    wait()


def forward(linear_us, attention_us):
    for _ in range(3):
        arrays.multiply(linear_us)
        arrays.multiply(linear_us)
    arrays.multiply(attention_us)


def generates(cached=False):
    tokens = 1
    for _ in range(2 * STEPS):
        size = 100 * tokens
        logits = arrays.call_model(forward, 100 if cached else size, 300 * tokens)  # [generate]
        choice = operate(logits)
        tokens += len(download(choice, 1))
    wait()


def generates_with_a_cache():
    generates(cached=True)


def scores_sorted_batches():
    best = None
    for length in range(1, 2 * STEPS):
        batch = arrays.concatenate(200 * length)
        compute(length)
        scores = arrays.call_model(forward, batch.value, 300 * length)
        best = operate((best, scores))
    wait()


def saves_each_frame():
    for _ in range(STEPS):
        frame = download(fill_gpu(2), MIB)  # [download_frame]
        arrays.save(frame)  # [save_frame]
    wait()


def plots_a_filtered_frame():
    for _ in range(STEPS):
        frame = download(fill_gpu(20), MIB)
        arrays.plot(frame)
    wait()


def saves_some_frames():
    for step in range(4 * STEPS):
        frame = download(fill_gpu(1), MIB)  # [download_every_frame]
        if step % 6 == 0:
            arrays.save(frame)
    wait()


def saves_beside_a_download():
    for step in range(STEPS):
        download(fill_gpu(2), MIB)  # [other_download]
        arrays.save(step)
    wait()


def computes_on_the_host():
    for _ in range(STEPS):
        compute(10)
        fill_gpu(1)
    wait()


def loops_on_the_host():
    for _ in range(STEPS):
        for _ in range(10):  # [host_loop]
            compute(1)
        fill_gpu(1)
    wait()


def sums_its_history():
    for step in range(2 * STEPS):
        compute(2 * step)  # [history]
        fill_gpu(1)
    wait()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
