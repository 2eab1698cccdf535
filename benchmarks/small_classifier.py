"""Trains a small network, and prints its accuracy. It has no onecopy in it. Run as: FOLDER SEED."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

_EPOCHS = 12


def main() -> None:
    folder, seed = sys.argv[1:]
    torch.manual_seed(int(seed))
    floats = [transforms.ToTensor(), transforms.Normalize(0.4, 0.25)]
    random = [
        transforms.RandomResizedCrop(32, (0.5, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(0.3, 0.3),
    ]
    fixed = [transforms.Resize(36), transforms.CenterCrop(32)]
    train = datasets.ImageFolder(f"{folder}/train", transforms.Compose([*random, *floats]))
    val = datasets.ImageFolder(f"{folder}/val", transforms.Compose([*fixed, *floats]))
    layers: list[nn.Module] = []
    for given, made in ((3, 16), (16, 32), (32, 32)):
        layers += [nn.Conv2d(given, made, 3, 2, 1), nn.BatchNorm2d(made), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, len(train.classes)))
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _EPOCHS)
    for _ in range(_EPOCHS):
        for images, labels in DataLoader(train, 16, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
    model.eval()
    right = sum(int((model(images).argmax(1) == labels).sum()) for images, labels in DataLoader(val, 50))
    print(100 * right / len(val))


if __name__ == "__main__":
    main()
