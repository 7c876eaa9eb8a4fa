import errno
import io
import os
import resource
import signal
import time
import tracemalloc
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from faithfulness_tests import Variant
from faithfulness_tests.criteria.errors import errors
from faithfulness_tests.criteria.wp2 import twins
from faithfulness_tests.experiments.trainings import trained
from faithfulness_tests.experiments.trials import job_of
from faithfulness_tests.harness.scheduler import execute
from faithfulness_tests.problems import BadInput
from faithfulness_tests.store.store import Store
from faithfulness_tests.store.upkeep import Limits, prune
from unit_tests import planted
from unit_tests.experiments import make_experiment, result


@contextmanager
def files_limited_to(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.create()
    return store


@pytest.fixture
def data(tmp_path):
    return planted.write_data(tmp_path / "data.npz", "spatial", count=24)


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:-1] + b"x", lambda b: b""])
def test_a_damaged_entry_reads_as_absent(store, damage):
    store.write("model", "k", b"content")
    assert store.read("model", "k") == b"content"
    store.path("model", "k").write_bytes(damage(store.path("model", "k").read_bytes()))
    assert store.read("model", "k") is None


def test_an_entry_under_another_name_reads_as_absent(store):
    store.write("model", "a", b"content")
    store.path("model", "a").rename(store.path("model", "b"))
    assert store.read("model", "b") is None


def test_a_write_that_runs_out_of_room_says_so_and_leaves_the_store_valid(store):
    store.write("model", "k", b"before")
    with (
        files_limited_to(4096),
        pytest.raises(OSError, match=r"store's folder .*v2 can't be written to: File too large"),
    ):
        store.write_state("model", "k", {"weights": torch.zeros(10000)}, {})
    assert store.read("model", "k") == b"before"
    assert not list(store.root.glob("*.partial"))


def test_a_full_temporary_folder_is_not_blamed_on_the_data(tmp_path, data):
    with files_limited_to(4096), pytest.raises(BadInput, match=r"^The temporary folder .* set TMPDIR"):
        make_experiment(tmp_path, data=data).samples  # noqa: B018


def test_states_stream_without_a_copy(store):
    state = {"weights": torch.arange(5e6)}
    tracemalloc.start()
    store.write_state("model", "k", state, {})
    loaded = store.read_state("model", "k")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (torch.equal(loaded["weights"], state["weights"]), peak < 2e6) == (True, True)


def test_a_large_model_trains_to_the_same_weights_with_less_memory(tmp_path, data, monkeypatch):
    def weights(name):
        return result(make_experiment(tmp_path / name, data=data, epochs=2), trained, "A-S").model.state_dict()

    small = weights("small")
    monkeypatch.setattr("faithfulness_tests.models.training.LARGE_MODEL", 0)
    torch.testing.assert_close(weights("large"), small, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("free", "size", "message"),
    [(80e9, 4096, "2,400 frames need 242 GB of disk"), (1e15, 40000, "at least 3.1 TB of memory")],
)
def test_data_that_cannot_fit_is_refused_before_any_is_written(tmp_path, monkeypatch, free, size, message):
    monkeypatch.setattr("shutil.disk_usage", lambda folder: SimpleNamespace(free=free))
    experiment = make_experiment(tmp_path, frame_size=size)
    with pytest.raises(BadInput, match=message):
        experiment.samples  # noqa: B018
    assert not list(experiment.store.root.glob("*.frames*"))


@pytest.mark.parametrize("role", ["model", "guided twin"])
@pytest.mark.parametrize("settings", [{}, {"optimizer": "rmsprop", "schedule": "constant", "augment": True}])
def test_a_training_stopped_by_a_full_disk_resumes_to_the_same_weights(tmp_path, data, settings, role):
    def job_in(folder):
        experiment = make_experiment(tmp_path / folder, data=data, epochs=4, batch_size=6, **settings)
        if role == "model":
            return experiment, job_of(experiment, trained, "A-ST", 0)
        result(experiment, trained, "A-ST")
        return experiment, job_of(experiment, twins, "A-ST", 0).needs[2]

    def fill_disk(share):
        if share > 0.3:
            raise OSError(errno.ENOSPC, "No space left on device")

    (whole, unbroken), (broken, job), epochs = job_in("whole"), job_in("broken"), []
    execute(unbroken, whole.store)
    with pytest.raises(OSError, match="No space"):
        execute(job, broken.store, fill_disk)
    execute(job, broken.store, epochs.append)
    assert len(epochs) == 2
    assert broken.load(job).losses == whole.load(unbroken).losses
    torch.testing.assert_close(
        broken.load(job).model.state_dict(), whole.load(unbroken).model.state_dict(), rtol=0, atol=0
    )


def test_damaged_frames_are_decoded_again(tmp_path, data):
    first = make_experiment(tmp_path, data=data)
    expected = first.samples.sequences.pixels.copy()
    first.store.path("frames", next(first.store.root.glob("*.frames")).stem).write_bytes(bytes(expected.nbytes))
    assert np.array_equal(make_experiment(tmp_path, data=data).samples.sequences.pixels, expected)


def test_what_changes_a_key_and_what_does_not(tmp_path, data):
    def key(**settings):
        return job_of(make_experiment(tmp_path, **{"data": data} | settings), twins, "C-ST", 0).key

    original = key()
    assert key(smallest_gain=0.2, divergence_threshold=0.4, rule="published", variants=["C-ST"]) == original
    changes = [{"seed": 1}, {"epochs": 3}, {"threads": 2}, {"frame_size": 16}, {"folds": 3}, {"augment": True}]
    assert len({original, *(key(**change) for change in changes)}) == len(changes) + 1
    data.touch()
    assert key() == original
    planted.write_data(data, "spatial", seed=1, count=24)
    assert key() != original


def test_checkpoints(tmp_path, data):
    def lab_with(state):
        torch.save(state, tmp_path / "fold0.pt")
        variant = Variant(
            "mine", planted.learned, {"spatial": "site"}, weights=lambda fold: tmp_path / f"fold{fold}.pt"
        )
        return make_experiment(tmp_path, data=data, variants=[variant])

    name = "site.score.cues.weight"
    good = result(lab_with({"epoch": 3, "state_dict": {f"module.{name}": torch.eye(planted.CUES)[:1]}}), errors, "mine")
    bad = result(lab_with({name: torch.eye(planted.CUES)[2:3]}), errors, "mine")
    assert good["error/learned"].mean() < 2 < 5 < bad["error/learned"].mean()
    for state, message in [
        ({"other": torch.ones(1)}, f"missing: {name}; unexpected: other"),
        ({name: torch.ones(2)}, f"another shape: {name}"),
        (io.BytesIO, "state_dict"),
    ]:
        with pytest.raises(BadInput, match=message):
            job_of(lab_with(state), trained, "mine", 0).check()
    with pytest.raises(BadInput, match=r"fold1\.pt"):
        job_of(lab_with({}), trained, "mine", 1)


def test_a_model_whose_only_parameters_are_ignored_still_trains(tmp_path, data):
    @dataclass
    class Unhashable:
        use: str

        def __call__(self):
            return planted.learned(self.use)

    experiment = make_experiment(
        tmp_path, data=data, epochs=2, variants=[Variant("mine", Unhashable("ignored"), {"spatial": "site"})]
    )
    assert len(result(experiment, trained, "mine").losses) == 2


def test_a_changed_site_or_twin_is_noticed(tmp_path, data):
    def keys(site, twin=None):
        experiment = make_experiment(
            tmp_path, data=data, variants=[Variant("mine", planted.learned, {"spatial": site}, twin)]
        )
        return job_of(experiment, errors, "mine", 0).key, job_of(experiment, twins, "mine", 0).key

    original, with_twin = keys("site"), keys("site", twin=planted.EdgeDetector)
    assert not set(keys("site.score")) & set(original)
    assert with_twin[0] == original[0]
    assert with_twin[1] != original[1]


def test_arrays_of_every_kind_come_back(store):
    arrays = {
        "text": "δ",
        "none": np.array([], str),
        "blank": "",
        "number": 3,
        "turned": np.eye(2, 3).T,
        "flags": [True],
    }
    store.write_arrays("k", arrays, {})
    for name, array in store.read_arrays("k").items():
        np.testing.assert_array_equal(array, np.asarray(arrays[name]), strict=True)


def test_an_entry_that_can_never_fit_does_not_take_the_others_with_it(store):
    for age, (name, size) in enumerate({"a": 5000, "b": 400, "c": 400, "d": 400}.items()):
        store.write("model", name * 64, bytes(size))
        os.utime(store.path("model", name * 64), (0, time.time() - age))
    assert [entry.key[0] for entry in prune(store, Limits(size=1000))[0]] == ["a", "d"]
