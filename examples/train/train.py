"""Train a small network to tell three spirals apart. It resumes from its own checkpoint."""

import argparse
import math
import os
import signal
import sys
import threading
from pathlib import Path

import torch
from torch import nn

CHECKPOINT = Path("checkpoint.pt")
ARMS = 3


def spirals(count, seed):
    """Return points and their arms. Each step has a seed, so a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(seed)
    arm = torch.randint(ARMS, (count,), generator=generator)
    radius = 0.1 + torch.rand(count, generator=generator)
    angle = 2 * math.pi * (arm / ARMS + radius) + 0.15 * torch.randn(count, generator=generator)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1), arm


def save(state):
    """Write under another name first, so that a kill never leaves half a checkpoint."""
    partial = CHECKPOINT.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(CHECKPOINT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--save-every", type=int, default=500, metavar="STEPS")
    args = parser.parse_args()

    # An eviction sends SIGTERM. The loop finishes its step before it saves.
    evicted = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: evicted.set())

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    layers = nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, ARMS)
    model = nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    done = 0
    if CHECKPOINT.exists():
        state = torch.load(CHECKPOINT, map_location="cpu")
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        done = state["step"]
    print(f"Training on {device} from step {done}")

    for step in range(done + 1, args.steps + 1):
        points, arms = spirals(256, seed=step)
        loss = nn.functional.cross_entropy(model(points.to(device)), arms.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"Step {step}: loss {loss.item():.4f}")
        must_stop = evicted.is_set()
        if must_stop or step % args.save_every == 0 or step == args.steps:
            save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step})
        if must_stop:
            print(f"Saved step {step} before stopping")
            sys.exit(128 + signal.SIGTERM)

    points, arms = spirals(2000, seed=0)
    with torch.no_grad():
        guesses = model(points.to(device)).argmax(dim=1).cpu()
    print(f"Accuracy: {(guesses == arms).float().mean().item():.3f}")


if __name__ == "__main__":
    main()
