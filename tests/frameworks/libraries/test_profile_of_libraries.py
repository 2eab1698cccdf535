"""`onecopy profile` sees the batches of loaders that libraries wrap or subclass."""

from profiled_loaders import measured_loaders


def test_every_batch_is_seen_once():
    found = measured_loaders("""
        import torch
        from accelerate import Accelerator
        from pytorch_lightning.utilities import CombinedLoader
        from timm.data.loader import PrefetchLoader
        from torch.utils.data import DataLoader, dataloader
        from ultralytics.data.build import InfiniteDataLoader

        class Own(DataLoader):
            def __iter__(self):
                return dataloader._SingleProcessDataLoaderIter(self)

        images = [(torch.zeros(3, 4, 4, dtype=torch.uint8), 0)] * 60
        for loader in [
            InfiniteDataLoader(images, 2, num_workers=1),
            PrefetchLoader(DataLoader(images, 3), device=torch.device("cpu")),
            Accelerator(cpu=True).prepare(DataLoader(images, 4)),
            CombinedLoader(DataLoader(images, 5)),
            Own(images, 6),
        ]:
            for epoch in range(2):
                for batch in loader:
                    pass""")
    assert [(loader.batch_size, loader.length, count) for loader, count in found] == [
        (size, 60 // size, 120 // size) for size in range(2, 7)
    ]
