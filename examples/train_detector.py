"""Trains a small torchvision detector, from scratch, on batches from the native pipeline."""

import argparse

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

from onecopy import vision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", help="a COCO-format JSON file")
    parser.add_argument("images", help="its folder of images")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=4)
    options = parser.parse_args()

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dataset = vision.Detection(options.annotations, options.images)
    batches = vision.Pipeline(
        dataset,
        [vision.ResizeShortestEdge(320, max_size=480), vision.RandomFlip()],
        batch_size=options.batch_size,
        shuffle=True,
        drop_last=True,  # batch normalisation cannot train on a single image
        device=device,
        then=vision.Batch.to_torchvision,
        first_label=1,  # torchvision keeps 0 for the background
    )
    if not len(batches):
        parser.error(f"{len(dataset)} images do not fill one batch: lower --batch-size")

    torch.manual_seed(0)
    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=len(dataset.categories) + 1).to(
        device
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

    for epoch in range(options.epochs):
        total = 0.0
        for images, targets in batches:
            loss = torch.stack(list(model(images, targets).values())).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.3f}", flush=True)


if __name__ == "__main__":
    main()
