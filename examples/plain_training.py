"""Trains a tiny denoiser on a folder of folders of images. It is plain PyTorch, with no onecopy in it."""

import argparse
import time

import torch
from torchvision import datasets, transforms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="such as build/demo, which `make demo` draws")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    steps = [
        transforms.RandomResizedCrop(224),
        transforms.ColorJitter(0.4, 0.4, 0.4, 0.1),
        transforms.ToTensor(),
    ]
    dataset = datasets.ImageFolder(options.folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(dataset, 16, shuffle=True, num_workers=2, persistent_workers=True)
    model = torch.nn.Conv2d(3, 3, 3, padding=1)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(options.epochs):
        started = time.perf_counter()
        for images, _ in loader:
            clean = images[..., ::8, ::8]
            loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        speed = len(dataset) / (time.perf_counter() - started)
        print(f"epoch {epoch}: loss {loss.item():.4f}, {speed:.1f} samples/s")


if __name__ == "__main__":
    main()
