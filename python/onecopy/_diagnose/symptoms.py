"""The lines by which a log shows a failure of data loading, each with its cause and its fix."""

from typing import NamedTuple

_RUN = "Start the job with `onecopy run`"
_SHARE = (
    "If memory is the cause, start the job with `onecopy run`, or pass your dataset to onecopy.share(), so "
    "that the machine has one copy of the annotations."
)
_CONFIRM = "`onecopy doctor`, run where the job ran, counts the kernel's kills."


class Symptom(NamedTuple):
    kind: str
    marks: tuple[str, ...]  # any of these in a line, in lower case
    cause: str
    fix: str
    pattern: str = ""  # which the line must match too
    severity: str = "error"
    context: str = ""  # a pattern for the line and those just before it, if its own words could mean anything


_CHECK = "`onecopy check ANNOTATIONS IMAGES`, or `onecopy check` with a YAML file or a folder,"
_NO_SAMPLES = Symptom(
    "no-samples",
    (
        "no images found in",
        "no labels found in",
        "no valid images found in",
        "no training images found",
        "images not found",
        "cannot find valid image after",
        "always return none",
        "no valid data found in",
        "' is empty!",
        "couldn't find any class folder",
        "found no valid file for the classes",
        "found 0 images in subfolders",
        "but got num_samples=0",
    ),
    "the dataset has no sample that it can use. Most often a path is wrong, or every sample was filtered out",
    f"{_CHECK} says what the files hold. If they are sound, compare the config's paths and class names with "
    "theirs. OpenMMLab drops every image that has none of the classes in `metainfo`.",
)
_MISSING_IMAGE = Symptom(
    "missing-image",
    (
        "filenotfounderror: image not found",
        "img file does not exist",
        "failed to load image: ",
        "can't open/read file",
        "!_src.empty()",
        "mask not found or unreadable",
    ),
    "an image or a mask is missing, or cannot be read. cv2.imread then gives None, which fails a step later",
    f"{_CHECK} names every such file. If it names none, look at the config's folder and the working folder.",
)
_RANK_TIMEOUT = Symptom(
    "rank-timeout",
    ("collective operation timeout", "timed out waiting", "monitoredbarrier"),
    "a rank waited too long for another. That one may be stuck in its loader, have fewer batches, or have "
    "failed. The network may also be to blame",
    "Look for an earlier error in the other ranks' logs. `onecopy run --stall-timeout SECONDS` shows where a "
    "stuck loader worker is.",
    r"collective operation timeout|waiting \d+ms for (recv|send)|failed to pass monitoredbarrier",
)

# A line counts as the first that it matches. docs/troubleshooting.md has a section for each.
SYMPTOMS = [
    Symptom(
        "stream-not-replayed",
        ("cannot be replaced without losing or repeating samples",),
        "a worker died, and its replacement did not get the same data from the stream",
        "Seed all of the stream's randomness, or accept the risk with --on-replay-mismatch continue.",
    ),
    Symptom(
        "resume-mismatch",
        ("cannot resume in mid-epoch without missing or repeating samples",),
        "the loader differs from the one that saved the checkpoint",
        "Make it the same, or set ONECOPY_ON_RESUME_MISMATCH=restart to start that epoch anew.",
    ),
    Symptom(
        "gpu-memory",
        ("cuda out of memory", "cuda error: out of memory", "hip out of memory", "mps backend out of memory"),
        "the GPU's memory ran out. This is not the data loader's doing",
        "Use a smaller batch or smaller images, or mixed precision.",
    ),
    Symptom(
        "small-shm",
        (
            "bus error",
            "sigbus",
            "insufficient shared memory",
            "unable to write to file </torch_",
            "unable to allocate shared memory",
        ),
        "most likely /dev/shm is full. torch's loader sends every batch through it, and a container has "
        "64 MiB",
        f"{_RUN}, which needs no /dev/shm, or give the container --shm-size=8g.",
    ),
    Symptom(
        "commit-limit",
        ("1455", "paging file is too small"),
        "Windows has promised all the memory that it has, with its paging file. Every loader worker there "
        "is a new Python that loads torch's DLLs and gets a copy of the dataset",
        "Start the job with `onecopy run --fast`, which needs no workers where it knows the transforms, and "
        "otherwise sends the dataset once. Or use fewer workers, or a larger paging file.",
        r"(winerror|error( code)?)\W+1455\b|paging file is too small",
    ),
    # Before "unpicklable": a worker that is out of memory may fail to pickle its own MemoryError.
    Symptom(
        "host-memory",
        (
            "memoryerror",
            "(-4:insufficient memory)",
            "allocate memory",
            "defaultcpuallocator: not enough memory",
            "std::bad_alloc",
            "bad allocation",
        ),
        "a process asked for more of the machine's memory than was left, or than its limit allows. This is "
        "not the GPU's memory. Often every rank and worker holds its own copy of the dataset",
        f"{_SHARE} Fewer workers help too, as does turning off a cache of images in RAM. If the size in the "
        "message is absurd, look for a huge image or a wrong shape.",
        # OutOfMemoryError is the GPU's, and the static TLS block is a table of the dynamic linker.
        r"(?<!outof)memoryerror|insufficient memory|not enough memory|bad.alloc|"
        r"can(no|')t allocate memory(?! in static tls)",
    ),
    Symptom(
        "no-main-guard",
        ("finished its bootstrapping phase", "a spawned worker imports the main script"),
        "a spawned worker imports the main script, and so began the training again. Windows and macOS always "
        "spawn",
        'Put the training code under `if __name__ == "__main__":`.',
    ),
    Symptom(
        "truncated-pickle",
        ("pickle data was truncated",),
        "a pickle was cut short. If the traceback is in multiprocessing's spawn, its sender was killed while "
        "it sent the whole dataset to a worker, most often for lack of memory",
        _SHARE,
    ),
    Symptom(
        "dict-view",
        ("pickle 'dict_", "pickle dict_"),
        "the dataset holds a dict view, which cannot be sent to a spawned worker. With nuScenes it is "
        "eval_detection_configs.class_names",
        f"{_RUN}, which sends it, or wrap it in list(). print(onecopy.explain(dataset)) shows where it is.",
    ),
    Symptom(
        "unpicklable",
        ("can't pickle", "cannot pickle", "can't get local object", "cannot be pickled"),
        "an object cannot be pickled. If that came as workers started, it is in the dataset",
        "print(onecopy.explain(dataset)) shows where it is. Create it in the worker, or leave it out in "
        "__getstate__.",
    ),
    Symptom(
        "worker-killed",
        ("killed by signal: killed",),
        "a loader worker got SIGKILL, and the log does not say from whom. Most often that is the kernel, "
        "when memory runs out: forked workers slowly copy every Python object that they read",
        f"{_CONFIRM} {_SHARE}",
    ),
    Symptom(
        "worker-terminated",
        ("killed by signal: terminated", "killed by signal: hangup", "killed by signal: interrupt"),
        "a loader worker was told to end: by a scheduler's time limit, by a user, or because the job was "
        "ending",
        "Look for an earlier error in this log and in the other ranks', and at the scheduler's record of "
        "the job.",
    ),
    Symptom(
        "process-killed",
        ("killed", "sigkill", "exitcode", "exit code", "oom-kill", "oom_kill"),
        "a process was killed. If memory ran out, a common cause is that every rank and "
        "worker holds its own copy of the annotations",
        f"{_CONFIRM} {_SHARE}",
        r"^killed\s*$|\d killed |oomkilled|killed process|sigkill|"
        r"exit ?code\W+(-9|137)\b|oom.kill",
    ),
    Symptom(
        "worker-crashed",
        ("killed by signal", "unexpected segmentation fault", "exited unexpectedly"),
        "a loader worker ended without a word: a crash in a library, or a kill for lack of memory",
        f"{_RUN}, which replaces the worker, and says why it died and which batch it was loading.",
    ),
    Symptom(
        "few-descriptors",
        ("too many open files", "received 0 items of ancdata"),
        "the process ran out of file descriptors. torch's loader takes one for each tensor that is kept or "
        "under way",
        f"{_RUN}, or run `ulimit -n hard` first.",
    ),
    Symptom(
        "shm-removed",
        ("could not unlink the shared memory file", "unable to open shared memory object"),
        "a file of torch's in /dev/shm was gone when torch needed it. systemd removes a user's files "
        "there at their last logout, unless RemoveIPC is off",
        f"{_RUN}, which needs no /dev/shm.",
    ),
    Symptom(
        "daemonic-parent",
        ("daemonic processes are not allowed to have children",),
        "a process of a pool, or a loader worker, tried to start processes of its own",
        "Use num_workers=0 or threads there, or start the outer process without daemon=True.",
    ),
    Symptom(
        "unknown-category",
        ("encountered category_id",),
        "an annotation has a category that its file does not list",
        "`onecopy check ANNOTATIONS` names every such annotation.",
    ),
    # Before the errors of labels and images, whose words these warnings quote.
    Symptom(
        "left-out-data",
        (
            "ignoring corrupt image",
            "box and segment counts should be equal",
            "labels are missing or empty",
            "no labels found in",
            "skipped sample (index",
        ),
        "the framework went on without some images or labels. They are missing or damaged, or mix boxes "
        "with polygons",
        f"{_CHECK} names the faulty files.",
        r"ignoring corrupt|segment counts|missing or empty|warning.*no labels|skipped sample",
        severity="warning",
    ),
    _NO_SAMPLES,
    _NO_SAMPLES._replace(
        marks=("need at least one array to concatenate",),
        context=r"in _serialize_data|group_sampler\.py|class `\w+dataset`",
    ),
    _MISSING_IMAGE,
    _MISSING_IMAGE._replace(
        marks=("no such file or directory",),
        pattern=r"\.(jpe?g|png|bmp|tiff?|webp)['\"]",
        context=r"in (__getitem__|\w+_loader|read_image|transform)\n",
    ),
    Symptom(
        "bad-labels",
        (
            "are not unique!",
            "contains empty 'bbox' value",
            "failed to use mask_format==",
            "cannot transform segmentation of type",
            "cannot convert segmentation of type",
            "cannot create a polygon from",
            "requires equal numbers of boxes and segments",
            "dataset incorrectly formatted",
        ),
        "some annotations are malformed, or are not of the kind that the task needs",
        f"{_CHECK} names the malformed ones. If it names none, see that every instance has the mask, "
        "keypoints or oriented box that the model trains on.",
    ),
    Symptom(
        "class-count",
        (
            "indexerror: target ",
            " < n_classes",
            "class values must be smaller than num_classes",
            "got an invalid category_id",
            "does not matches the length of",
            "-class dataset requires class indices",
            "'names' length ",
        ),
        "the labels and the config disagree about the number of classes",
        "Give the model as many classes as the data has, and number them from 0. In a mask, a value such as "
        "255 must be the loss's ignore_index.",
    ),
    Symptom(
        "mask-channels",
        ("only batches of spatial targets supported",),
        "the masks reached the loss with an axis of channels. Most often they are saved or read as colours",
        "Give each mask one class number for each pixel, and no other axis. Do not convert it to RGB.",
    ),
    Symptom(
        "uneven-samples",
        (
            "stack expects each tensor to be equal size",
            "each element in list of batch should be of equal size",
            "trying to resize storage that is not resizable",
        ),
        "the samples of a batch differ in size, in channels or in their number of labels",
        "Convert the images to RGB and give them one size, or pass a collate_fn that pads or keeps lists.",
        context=r"collate",
    ),
    _RANK_TIMEOUT._replace(
        kind="slow-scan",
        cause="a rank gave up waiting while another was still scanning or caching the data set",
        fix="Start the job once on one GPU, so that it saves its scan beside the labels, in a folder that "
        "must be writable. Or keep the data on a faster disk, or raise init_process_group's timeout.",
        context=r"(?s)(scanning |caching images)(?!.*100%)",
    ),
    _RANK_TIMEOUT,
    Symptom(
        "stray-jpeg-bytes",
        ("extraneous bytes before marker",),
        "a JPEG file has stray bytes between two of its parts. libjpeg skips them, and decodes the image",
        "Nothing, unless the job failed for another reason.",
        severity="warning",
    ),
    Symptom(
        "bad-image",
        (
            "image file is truncated",
            "cannot identify image file",
            "premature end of jpeg",
            "corrupt jpeg data",
            "mismatched image shape",
            "decompressionbomberror",
            "libpng error",
            "decompressed data too large",
            "not a tiff file",
        ),
        "an image is damaged, too large for its reader, or not what the annotations say",
        "`onecopy check FOLDER`, or `onecopy check ANNOTATIONS IMAGES`, decodes every image, and names those "
        "that fail or have another size. If it names none, your reader is stricter: print the file name in "
        "__getitem__.",
    ),
    Symptom(
        "loader-timeout",
        ("dataloader timed out",),
        "no worker gave a batch within the DataLoader's timeout",
        "Start the job with `onecopy run --stall-timeout SECONDS`, which shows where a stuck worker is, "
        "and replaces it.",
    ),
    Symptom(
        "loader-error",
        (
            "in dataloader worker process",
            "in pin memory thread",
            "pin memory thread exited",
            "data/_utils/",
            "data\\_utils\\",
        ),
        "an exception was raised while data was loaded. It is none that onecopy knows, and the last line "
        "of its traceback says what it is",
        "Run with num_workers=0, to get a plain traceback and a debugger at the sample.",
        r"dataloader worker process|pin memory thread|"
        r'file ".*_utils.(fetch|worker|collate|pin_memory)\.py", line',
    ),
    Symptom(
        "leaked-semaphores",
        ("leaked semaphore",),
        "a process ended before it could clean up. The semaphores are a trace of that, and not its cause",
        f"{_CONFIRM} {_SHARE}",
    ),
]

# These may only follow from another failure, so they are told only if the log shows none.
ECHOES = {"worker-crashed", "leaked-semaphores", "loader-error", "rank-timeout"}
