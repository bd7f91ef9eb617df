"""Fine-tunes a small BERT with Transformers' Trainer, on documents that are slow to fetch.

One DataLoader worker delivers a batch less often than the GPU finishes a step. Eight keep up.
"""

import tempfile
import time

import numpy as np
import torch
from timing import FIXED
from torch.utils.data import Dataset
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

# Enough to use up the batches that one worker prepares while the first step loads its kernels.
WARM_UP_STEPS = 6
STEPS = 15
BATCH = 64
TOKENS = 512
VOCABULARY = 8192
TOPICS = 16
WIDTH = 1024
FETCH_SECONDS = 0.001


class Documents(Dataset):
    def __len__(self) -> int:
        return 100_000

    def __getitem__(self, index: int) -> dict[str, object]:
        time.sleep(FETCH_SECONDS)  # Stands for a read from network storage.
        tokens = np.random.default_rng(index).integers(1, VOCABULARY, TOKENS)
        return {"input_ids": torch.from_numpy(tokens), "labels": index % TOPICS}


class Stopwatch(TrainerCallback):
    """Trainer owns the loop, so the range "measured" opens and closes between its steps."""

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: object
    ) -> None:
        if state.global_step == WARM_UP_STEPS:
            torch.cuda.synchronize()
            torch.cuda.nvtx.range_push("measured")
            self.start = time.perf_counter()
        elif state.global_step == state.max_steps:
            torch.cuda.synchronize()
            self.seconds = time.perf_counter() - self.start
            torch.cuda.nvtx.range_pop()


torch.manual_seed(0)
config = BertConfig(
    vocab_size=VOCABULARY,
    hidden_size=WIDTH,
    intermediate_size=4 * WIDTH,
    num_attention_heads=WIDTH // 64,
    num_hidden_layers=3,
    num_labels=TOPICS,
)
with torch.device("cuda"):
    model = BertForSequenceClassification(config)
stopwatch = Stopwatch()

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        output_dir=folder,
        max_steps=WARM_UP_STEPS + STEPS,
        per_device_train_batch_size=BATCH,
        learning_rate=1e-6,
        bf16=True,
        dataloader_num_workers=8 if FIXED else 1,
        # By default Trainer also waits for the GPU at each upload, and to check each loss.
        accelerator_config={"non_blocking": True},
        logging_nan_inf_filter=False,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=Documents(), callbacks=[stopwatch])
    result = trainer.train()  # CULPRIT trainer

# Attention's gradients are added up in no fixed order, so the last digits vary.
print(f"seconds={stopwatch.seconds:.4f} checksum={result.training_loss:.2f}")
