import gc
import os

from hypothesis import HealthCheck, settings

os.environ["LOOPFOLD_CACHE_DIR"] = ""  # No test meets the kernels of the user or of another test.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the collector from walking every module and test again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
