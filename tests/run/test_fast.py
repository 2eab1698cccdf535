"""`--fast` on torchvision's ImageFolder, and what is the same for every framework."""

import functools
import os
import random
import shutil
from itertools import chain

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, Subset, default_collate
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import onecopy
from children import run_hooked, run_onecopy, run_python
from fast_runs import check_distribution, check_evaluation, fast, obstacle, summary, taken_over
from mutants import of_torchvision
from mutants.campaign import check_a_few
from onecopy._fast.trial import verdicts
from onecopy.vision._engine import Pixels
from sample_photos import photo, settle
from systems import needs_fork

NORMAL = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BILINEAR = v1.InterpolationMode.BILINEAR


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    for i in range(30):
        (folder / str(i % 3)).mkdir(exist_ok=True)
        photo(70 + 3 * i, 110 - i, i).point(lambda level, i=i: level * (i + 15) // 45).save(
            folder / f"{i % 3}/{i}.jpg"
        )
    settle()
    return folder


def loader_of(root, steps, **options):
    return DataLoader(ImageFolder(root, v1.Compose(steps)), **{"batch_size": 8, **options})


def training(t, scale=0.08, flip=0.5, jitter=0.4, erasing=0.25):
    steps = [
        t.RandomResizedCrop(40, (scale, 1)),
        t.RandomHorizontalFlip(flip),
        t.ColorJitter(jitter, 0.3, 0.2, 0.05),
    ]
    floats = [t.ToTensor()] if t is v1 else [t.ToImage(), t.ToDtype(torch.float32, scale=True)]
    return [*steps, *floats, t.Normalize(*NORMAL), t.RandomErasing(erasing, value="random")]


TRAINING = {
    "v1": functools.partial(training, v1),
    "v2": functools.partial(training, v2),
    **{
        f"{name}'s policies": lambda t=t: [
            t.Resize((50, 60)),
            t.RandomCrop(44),
            t.RandomApply([t.RandomVerticalFlip(), t.RandAugment()]),
            t.TrivialAugmentWide(interpolation=BILINEAR),
            t.PILToTensor(),
            t.ConvertImageDtype(torch.float32),
            t.RandomErasing(),
        ]
        for name, t in (("v1", v1), ("v2", v2))
    },
}


@pytest.mark.parametrize("name", TRAINING)
def test_training_samples_are_distributed_alike(root, name):
    def summaries(batch):
        return [
            summary(image, labels=[label], more=[image.max()]) for image, label in zip(*batch, strict=True)
        ]

    torch.manual_seed(0)
    mistakes = [{"jitter": 0.8}, {"erasing": 0.5}] if name == "v1" else []
    check_distribution(
        lambda **changes: loader_of(root, TRAINING[name](**changes), shuffle=True), summaries, mistakes
    )


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
@pytest.mark.parametrize("t", [v1, v2])
def test_validation_batches_are_equal(root, t):
    steps = t.Compose(
        [t.Resize(48, v1.InterpolationMode.BICUBIC), t.CenterCrop(40), t.ToTensor(), t.Normalize(*NORMAL)]
    )
    dataset = ImageFolder(root, steps, target_transform=lambda label: f"class {label}")
    check_evaluation(lambda: DataLoader(dataset, 8), lambda batch: batch[0], 1 / 255 / 0.224)


@pytest.mark.parametrize("last", [[], [v2.ToPureTensor()]])
def test_a_collate_of_ones_own_gets_the_same_samples(root, last):
    steps = [v2.ToImage(), v2.Resize(30, antialias=True), *last]
    theirs = list(loader_of(root, steps, collate_fn=list))
    with taken_over():
        ours = list(loader_of(root, steps, collate_fn=list))
    for (image, label), (expected, expected_label) in zip(chain(*ours), chain(*theirs), strict=True):
        assert (type(image), label) == (type(expected), expected_label)
        torch.testing.assert_close(image, expected, rtol=0, atol=2)  # torch's resize is a value from Pillow's


CONVERSIONS = {
    "to uint8 first": [v2.ToImage(), v2.ToDtype(torch.uint8), v2.ToDtype(torch.float32, scale=True)],
    "unscaled, then scaled": [v2.ToImage(), v2.ToDtype(torch.float32), v2.ToDtype(torch.float32, scale=True)],
    "floats again": [v1.ToTensor(), v2.ToDtype(torch.float32)],
    "v1 after v2": [v2.ToImage(), v1.ConvertImageDtype(torch.float32)],
    "normalised twice": [v1.ToTensor(), v1.Normalize(*NORMAL), v2.Normalize([0.1], [0.5])],
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_conversions_give_torchvisions_scale_and_type(root, name):
    loader = loader_of(root, [v1.CenterCrop(16), *CONVERSIONS[name]], collate_fn=list)
    theirs = next(iter(loader))
    with taken_over():
        ours = next(iter(loader))
    torch.testing.assert_close(ours, theirs)
    assert type(ours[0][0]) is type(theirs[0][0])


@pytest.mark.parametrize("t", [v1, v2])
@pytest.mark.parametrize("workers", [0, 1])
def test_an_image_smaller_than_a_random_crop_raises_torchvisions_error(root, t, workers):
    # Only the first image is under 72 pixels wide, and a later resize would hide its size.
    with fast() as said:
        batches = iter(loader_of(root, [t.RandomCrop((64, 72)), *PLAIN], num_workers=workers))
        with pytest.raises(ValueError, match="Required crop size"):
            next(batches)
        assert len(list(batches)) == 3
    assert "0.jpg: at 70x110 it is too small for a crop of 72x64" in said[1]


@needs_fork
def test_mutants_of_torchvision_are_caught_and_rewrites_are_not(tmp_path):
    check_a_few(of_torchvision.subjects(tmp_path)["v1_crop"], 3)


PLAIN = [v1.Resize((8, 8)), v1.PILToTensor()]
RANDOM = [v1.RandomResizedCrop(8), v1.PILToTensor()]


def order_of(root, make_loader):
    """Of three epochs, and what the program draws afterwards."""
    torch.manual_seed(1)
    random.seed(1)
    dataset = ImageFolder(root, v1.Compose(PLAIN))
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    loader, batches = make_loader(dataset), []
    for epoch in range(3):
        getattr(loader.sampler, "set_epoch", int)(epoch)
        batches += [(labels.tolist(), torch.rand(()).item()) for _, labels in loader]
    return batches, len(loader), random.random()


ORDERS = {
    "shuffled": lambda dataset: DataLoader(dataset, 4, shuffle=True),
    "workers": lambda dataset: DataLoader(dataset, 4, shuffle=True, drop_last=True, num_workers=1),
    "persistent": lambda dataset: DataLoader(
        dataset, 4, shuffle=True, num_workers=1, persistent_workers=True
    ),
    "a rank": lambda dataset: DataLoader(dataset, 4, sampler=DistributedSampler(dataset, 2, 1)),
    "listed": lambda dataset: DataLoader(dataset, batch_sampler=[[3, 3, -1], [0], np.array([5, 6])]),
    "wrapped": lambda dataset: DataLoader(
        ConcatDataset([Subset(dataset, [4, 2, 9]), dataset]), 4, shuffle=True
    ),
}


@pytest.mark.parametrize("name", ORDERS)
def test_the_order_and_the_programs_random_numbers_are_the_plain_runs(root, name):
    expected = order_of(root, ORDERS[name])
    with taken_over():
        assert order_of(root, ORDERS[name]) == expected


def test_a_subset_is_named_with_the_dataset_within(root):
    code = """
        import sys
        from torch.utils.data import DataLoader, random_split
        from torchvision import datasets, transforms
        steps = transforms.Compose([transforms.Resize((8, 8)), transforms.ToTensor()])
        train, _ = random_split(datasets.ImageFolder(sys.argv[1], steps), [0.5, 0.5])
        next(iter(DataLoader(train, 2)))
    """
    _, notices = run_hooked(code, root, flags=["--fast"])
    assert "the loader of a Subset of ImageFolder (" in notices[0]


THREE_WAYS = {
    "in the trainer": {"num_workers": 1, "persistent_workers": True},
    "in the workers": {
        "num_workers": 1,
        "persistent_workers": True,
        "collate_fn": lambda s: default_collate(s),
    },
    "without workers": {},
}


@pytest.mark.parametrize("way", THREE_WAYS)
def test_a_seed_gives_the_same_batches_on_any_rank_and_each_epoch_others(root, way):
    def epochs(seed=0, **environment):
        torch.manual_seed(seed)
        with taken_over(**environment) as said:
            loader = loader_of(root, RANDOM, **THREE_WAYS[way])
            found = [torch.cat([images for images, _ in loader]).numpy().tobytes() for _ in range(2)]
        assert ("in its workers" in said[0]) == (way == "in the workers")
        return found

    assert epochs() == epochs(RANK="1", WORLD_SIZE="2") == epochs(ONECOPY_CACHE_PIXELS="auto")
    assert len({*epochs(), *epochs(seed=1)}) == 4


def test_two_loaders_without_workers_give_two_views(root):
    with taken_over():
        first, second = (
            loader_of(root, RANDOM, generator=torch.Generator().manual_seed(0)) for _ in range(2)
        )
        assert not any(torch.equal(one[0], other[0]) for one, other in zip(first, second, strict=True))


def test_an_epoch_reuses_the_threads_of_the_last(root):
    with taken_over():
        loader = loader_of(root, PLAIN, num_workers=1)
        batches = iter(loader)
        driver = batches._driver
        assert len(list(batches)) == 4
        again, beside = iter(loader), iter(loader)
        assert again._driver is driver is not beside._driver
        assert len(list(again)) == len(list(beside)) == 4


def test_a_set_with_files_that_only_the_framework_reads_runs_in_the_workers(root, tmp_path):
    shutil.copytree(root, tmp_path / "copy")
    Image.new("RGB", (9, 9)).save(tmp_path / "copy/1/scan.tif")
    with fast() as said:
        assert sum(len(labels) for _, labels in loader_of(tmp_path / "copy", PLAIN, num_workers=1)) == 31
    assert "in its workers" in said[0]


def test_each_dataset_gets_one_line_however_many_epochs_there_are(root):
    loaders = [
        loader_of(root, steps) for steps in (PLAIN, RANDOM, [Stronger(), *PLAIN], [Stronger(), *PLAIN])
    ]
    with fast() as said:
        for loader in 3 * loaders:
            iter(DataLoader(loader.dataset, 2))
    assert ["runs on native threads" in line for line in said] == [True, True, False, False]


def test_changes_between_epochs_count(root):
    with taken_over():
        loader = loader_of(root, list(PLAIN), batch_size=1)
        first = list(loader)
        loader.dataset.samples.reverse()
        assert torch.equal(next(iter(loader))[0], first[-1][0])
        loader.dataset.transform.transforms[0].size = (5, 6)
        assert next(iter(loader))[0].shape == (1, 3, 5, 6)


class OnlyFindsFiles(ImageFolder):
    def find_classes(self, directory):
        return ["2"], {"2": 7}


class LoadsItself(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index


class Stronger(v1.RandomHorizontalFlip):
    pass


def test_a_subclass_that_only_supplies_records_is_taken_over(root):
    with taken_over():
        assert [labels.tolist() for _, labels in DataLoader(OnlyFindsFiles(root, v1.Compose(PLAIN)), 10)] == [
            [7] * 10
        ]


class Preset:
    """As in torchvision's references."""

    def __init__(self):
        self.transforms = v1.Compose(PLAIN)

    def __call__(self, img):
        return self.transforms(img)


class DoesMore(Preset):
    def __call__(self, img):
        return self.transforms(img) + 1


def test_a_wrapper_counts_as_its_steps_only_if_it_does_nothing_else(root):
    check_evaluation(lambda: DataLoader(ImageFolder(root, Preset()), 8), lambda batch: batch[0])
    assert "DoesMore, which onecopy" in obstacle(lambda: DataLoader(ImageFolder(root, DoesMore())))


def test_a_file_of_16_bits_is_left_to_the_framework_even_where_it_is_cached(root, tmp_path):
    shutil.copytree(root, tmp_path / "copy")
    Image.fromarray(np.full((64, 64), 1000, np.uint16)).save(tmp_path / "copy/0/13.png")
    settle()
    list(
        onecopy.vision.Pipeline(
            onecopy.vision.ImageFolder(tmp_path / "copy", exif="ignore"), cache_pixels=True
        )
    )
    for size in ("0", "auto"):
        with fast(ONECOPY_CACHE_PIXELS=size) as said:
            assert next(iter(loader_of(tmp_path / "copy", PLAIN)))[0][2].unique().tolist() == [255]
        assert said[1].endswith("13.png: it is no 8-bit JPEG, PNG, WebP or BMP.")


def own_hook(*_):
    pass


def own_forward(image):
    return image


def hooked(step):
    step.register_forward_hook(own_hook)
    return step


def with_own_forward(step):
    step.forward = own_forward
    return step


def edited(step, **attributes):
    vars(step).update(attributes)
    return step


OBSTACLES = {
    "its Resize has max_size=8 with size=8": lambda root: loader_of(root, [v1.Resize(8, max_size=8), *PLAIN]),
    "its RandAugment has magnitude=9.5": lambda root: loader_of(root, [v1.RandAugment(2, 9.5), *PLAIN]),
    "a ratio that was set after it was made": lambda root: loader_of(
        root, [edited(v2.RandomResizedCrop(8), ratio=(1, 1)), *PLAIN]
    ),
    "its RandomVerticalFlip has v2's ToImage before it": lambda root: loader_of(
        root, [v2.ToImage(), v1.RandomVerticalFlip()]
    ),
    "the step torchvision.transforms.transforms.GaussianBlur": lambda root: loader_of(
        root, [v1.GaussianBlur(3), *PLAIN]
    ),
    "<lambda>, which onecopy does not know": lambda root: loader_of(root, [lambda image: image, *PLAIN]),
    "Stronger, which onecopy does not know": lambda root: loader_of(root, [Stronger(), *PLAIN]),
    "it runs LoadsItself.__getitem__ of": lambda root: DataLoader(LoadsItself(root, v1.Compose(PLAIN))),
    "its RandomCrop has padding=4": lambda root: loader_of(root, [v1.RandomCrop(8, 4), *PLAIN]),
    "its ColorJitter has a uint8 tensor before it": lambda root: loader_of(
        root, [*PLAIN, v1.ColorJitter(0.1)]
    ),
    "its ImageFolder has the loader decode_image": lambda root: DataLoader(
        ImageFolder(root, PLAIN[0], loader=torchvision.io.decode_image)
    ),
    "own_hook of": lambda root: loader_of(root, [hooked(v1.Resize(8)), *PLAIN]),
    "it runs own_forward of": lambda root: loader_of(root, [with_own_forward(v1.Resize(8)), *PLAIN]),
    "batch_size=None": lambda root: loader_of(root, PLAIN, batch_size=None),
    "its dataset, builtins.list, is none of those in docs/fast.md": lambda root: DataLoader([1, 2]),
}


@pytest.mark.parametrize("words", OBSTACLES)
def test_one_line_names_what_is_in_the_way(root, words):
    assert words in obstacle(lambda: OBSTACLES[words](root))


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (v1.RandomResizedCrop, "get_params"),
        (v1.functional, "resized_crop"),
        (torchvision.datasets.folder, "pil_loader"),
        (Image, "open"),
        (Image.Image, "convert"),
    ],
)
def test_a_patch_is_noticed_even_where_it_wraps_the_original(root, monkeypatch, owner, name):
    with taken_over():
        iter(loader_of(root, RANDOM))
    stock = getattr(owner, name)

    @functools.wraps(stock)
    def patched(*given, **options):
        return stock(*given, **options)

    monkeypatch.setattr(owner, name, staticmethod(patched) if name == "get_params" else patched)
    assert "it runs patched of" in obstacle(lambda: loader_of(root, RANDOM))


@pytest.mark.parametrize(
    ("old", "new", "is_noticed"),
    [("< self.p:", "> self.p:", True), ("< self.p:", ">= 1 - self.p:", False)],
)
def test_another_release_counts_by_what_it_does(root, tmp_path, monkeypatch, old, new, is_noticed):
    file = tmp_path / "transforms.py"
    with open(v1.transforms.__file__) as source:
        file.write_text("\n\n" + source.read().replace(old, new))
    release = {"__name__": v1.transforms.__name__, "__package__": v1.__name__}
    exec(compile(file.read_text(), str(file), "exec"), release)
    monkeypatch.setattr(v1.RandomHorizontalFlip, "forward", release["RandomHorizontalFlip"].forward)
    with fast() as said:
        iter(loader_of(root, [v1.RandomHorizontalFlip(0.3), *PLAIN]))
    assert ("RandomHorizontalFlip does not act as" if is_noticed else "runs on native threads") in said[0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda images: images.float(), "batch[0] is torch.float32"),
        (lambda images: images.flip(1), "has other pixels"),
    ],
)
def test_a_translation_that_comes_out_otherwise_steps_aside(root, monkeypatch, change, words):
    stock = Pixels.tensor
    monkeypatch.setattr(verdicts, "_in_process", {})  # no verdict foresees a change of onecopy itself

    def tensor(pixels):
        return change(stock(pixels)) if len(pixels.shape) == 4 else stock(pixels)

    monkeypatch.setattr(Pixels, "tensor", tensor)
    assert words in obstacle(lambda: loader_of(root, PLAIN, num_workers=1))


# Sample 0 is also one of those that are tried alone, before the loader is taken over.
@pytest.mark.parametrize(("name", "batch_size"), [("12.jpg", 8), ("0.jpg", 8), ("0.jpg", 1)])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_bad_image_is_left_to_the_framework_whose_error_it_raises(
    root, tmp_path, name, batch_size, workers
):
    shutil.copytree(root, tmp_path / "copy")
    os.truncate(tmp_path / "copy/0" / name, 900)
    with fast() as said:
        batches = iter(
            loader := loader_of(tmp_path / "copy", PLAIN, batch_size=batch_size, num_workers=workers)
        )
        with pytest.raises(OSError, match="truncated") as raised:
            next(batches)
        assert not isinstance(raised.value, onecopy.Error)
        assert len(list(batches)) == len(loader) - 1
    assert "left some samples of ImageFolder to the framework's own code" in said[1]
    assert name in said[1]


PROGRAM = """
    import os, sys, torch
    from torchvision import datasets, transforms as t
    {start}
    dataset = datasets.ImageFolder(sys.argv[1], t.Compose([t.RandomResizedCrop(8), t.ToTensor()]))
    batches = iter(torch.utils.data.DataLoader(dataset, 8, num_workers=1))
    print(type(batches).__name__, len(list(batches)))
"""


@pytest.mark.parametrize("flags", [["--cache-pixels"], ["--cache-pixels", "1G", "--reduced-decoding"]])
def test_entry_point_with_the_flags(root, flags):
    output, said = run_hooked(PROGRAM.format(start=""), root, flags=["--fast", *flags])
    assert output == "NativeIterator 4"
    assert any(
        "the loader of ImageFolder (30 samples) runs on native threads" in line and "pixel cache" in line
        for line in said
    )
    assert str(root) in run_onecopy("cache", "list").stdout.partition("PIXELS")[2]


def test_entry_point_from_a_program_and_without_the_flag(root):
    assert (
        run_python(PROGRAM.format(start="import onecopy; onecopy.install(fast=True)"), root)
        == "NativeIterator 4"
    )
    assert run_hooked(PROGRAM.format(start=""), root)[0] == "_MultiProcessingDataLoaderIter 4"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--cache-pixels"], "--cache-pixels needs --fast"),
        (["--fast", "--cache-pixels=lots"], "must be a size"),
    ],
)
def test_entry_point_refuses_wrong_flags(flags, words):
    result = run_onecopy("run", *flags, "true")
    assert (result.returncode, words in result.stderr) == (1, True)
