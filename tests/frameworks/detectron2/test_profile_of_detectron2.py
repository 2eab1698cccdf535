"""`onecopy profile` counts detectron2's steps, and not the single samples that its loader gives."""

from profiled_loaders import measured_loaders


def test_a_step_is_a_group_of_samples():
    ((loader, count),) = measured_loaders("""
        import itertools
        from detectron2.data import build_detection_train_loader

        records = [{"width": 4, "height": 3}] * 10
        loader = build_detection_train_loader(records, mapper=dict, total_batch_size=4)
        list(itertools.islice(loader, 5))""")
    assert (loader.batches_a_step, loader.length, count) == (4, None, 20)
