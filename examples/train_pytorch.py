"""Train on a streammetrics loss under autocast, and resume from a checkpoint in mid-epoch.

Stop it at any point and run it again: it ends with the figures of an unbroken run, and with the
weights of the epoch that had the lowest validation loss.
Needs PyTorch.
"""

import copy
import sys
from pathlib import Path

import torch

import streammetrics as sm

EPOCHS, STEPS_PER_EPOCH, STEPS_PER_CHECKPOINT = 4, 40, 15
VALIDATION_STEPS = range(10_000, 10_004)


def batch_at(step):
    """A batch that depends only on its step, so that a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(step)
    labels = torch.randint(5, (64,), generator=generator)
    return torch.randn(64, 5, generator=generator) + 2 * torch.eye(5)[labels], labels


def main(checkpoint):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = torch.nn.Linear(5, 5, device=device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    loss_fn = sm.losses.SparseCategoricalCrossentropy(from_logits=True)
    # An AUC ranks probabilities across samples, so it must be told to apply the softmax.
    auc = sm.AUC(multi_label=True, from_logits=True)
    train = sm.MetricCollection([sm.Mean(name="loss"), "accuracy", auc])
    val = train.clone(prefix="val_")
    history = sm.History()

    parts = {"model": model, "optimizer": optimizer, "train": train, "history": history}
    step, best_weights = 0, None
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        step, best_weights = saved["step"], saved["best_weights"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        print(f"resuming at step {step}")

    for epoch in history.epochs(EPOCHS):  # After a resume, it starts at the unfinished epoch.
        # A state that was saved inside this block continues it, and is not reset.
        with train.epoch(history):
            while step < (epoch + 1) * STEPS_PER_EPOCH:
                inputs, labels = (x.to(device) for x in batch_at(step))
                with torch.autocast(device, torch.bfloat16):
                    logits = model(inputs)
                    loss = loss_fn(labels, logits)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                train.update_state(labels, logits, loss=loss)
                step += 1
                if step % STEPS_PER_CHECKPOINT == 0:
                    state = {name: part.state_dict() for name, part in parts.items()}
                    state |= {"step": step, "best_weights": best_weights}
                    torch.save(state, checkpoint.with_suffix(".tmp"))
                    checkpoint.with_suffix(".tmp").replace(checkpoint)
        with val.epoch(history), torch.no_grad():
            for inputs, labels in map(batch_at, VALIDATION_STEPS):
                logits, labels = model(inputs.to(device)), labels.to(device)
                val.update_state(labels, logits, loss=loss_fn(labels, logits))
        if history.is_best("val_loss"):
            best_weights = copy.deepcopy(model.state_dict())

    model.load_state_dict(best_weights)
    print(history)
    return history


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "checkpoint.pt"))
