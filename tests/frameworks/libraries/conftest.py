import os
import shutil
import tempfile

_configuration = tempfile.mkdtemp()

# The libraries read these when they are imported.
os.environ.update(
    HF_HOME=_configuration,
    HF_HUB_OFFLINE="1",
    LITDATA_DISABLE_VERSION_CHECK="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_CONFIG_DIR=_configuration,
    YOLO_OFFLINE="1",
)


def pytest_unconfigure():
    shutil.rmtree(_configuration, ignore_errors=True)
