import random

import pytest
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

import datasets
from library_runs import check

ROWS, VOCABULARY, STEPS = 96, 128, 24  # in an epoch


def table():
    rows = {"input_ids": [[row, 1, 2, 3] for row in range(ROWS)], "labels": [row % 2 for row in range(ROWS)]}
    return datasets.Dataset.from_dict(rows)


def with_noise(row):
    return {**row, "input_ids": [*row["input_ids"], random.randrange(VOCABULARY)]}


def train(dataset, folder, see, **options):
    """The weights are seen last: the trainer's own draws, for dropout, show in them."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(vocab_size=VOCABULARY, **sizes))
    model.register_forward_pre_hook(lambda model, _, inputs: see(inputs), with_kwargs=True)
    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=ROWS // STEPS,
        max_steps=2 * STEPS,
        dataloader_num_workers=2,
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        disable_tqdm=True,
        report_to="none",
        save_strategy="no",
        use_cpu=True,
        **options,
    )
    Trainer(model, arguments, train_dataset=dataset).train()
    see(model.classifier.weight)


def add_noise(columns):
    return {**columns, "input_ids": [[*ids, random.randrange(VOCABULARY)] for ids in columns["input_ids"]]}


def map_style(folder, see):
    train(table().with_transform(add_noise), folder, see)


def shuffled_stream():
    return table().to_iterable_dataset(num_shards=8).shuffle(seed=1, buffer_size=10).map(with_noise)


def stream(folder, see):
    train(shuffled_stream(), folder, see)


def stream_with_persistent_workers(folder, see):
    """The epoch reaches them through a tensor in shared memory."""
    train(shuffled_stream(), folder, see, dataloader_persistent_workers=True)


@pytest.mark.smoke
def test_a_map_style_dataset(tmp_path):
    check(map_style, tmp_path, kills=(3, STEPS + 5))


def test_a_shuffled_stream(tmp_path):
    check(stream, tmp_path, kills=(5, STEPS + 7), through_command=True)


def test_a_shuffled_stream_with_persistent_workers(tmp_path):
    check(stream_with_persistent_workers, tmp_path, kills=(5, STEPS, STEPS + 7))
