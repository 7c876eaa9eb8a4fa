"""Ten times the sequences: one variant through WP1, WP2, divergence and LDA, on 600 and 6,000 rendered scenes."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import Timed, show, timed_run
from tcc_models.data.scenes import render_scenes

STUDY = """
from faithfulness_tests import Study
criteria = ["wp1", "wp2", "divergence", "lda_alignment"]
study = Study(variants=["C-S"], data="scenes.npz", folds=2, epochs=3, criteria=criteria)
"""


def measure(count: int) -> Timed:
    clips = render_scenes(0, count).clips
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        frames = [(np.stack(list(clip.frames())) * 65535).astype(np.uint16) for clip in clips]
        np.savez(folder / "scenes.npz", frames=frames, illuminants=[clip.illuminant for clip in clips])
        (folder / "study.py").write_text(STUDY)
        arguments = ("--pyargs", "faithfulness_tests", "-n", "1", "--faithfulness-study=study:study")
        return timed_run(folder / "store", folder / "report", *arguments, cwd=folder)


if __name__ == "__main__":
    small, large = measure(600), measure(6000)
    work = [timed.document["run"]["cpu_seconds"] for timed in (small, large)]
    rows = [
        ("wall time, large / small", large.seconds / small.seconds, 11),
        ("CPU time of training and measuring, large / small", work[1] / work[0], 11),
        ("a worker's private memory, large / small", large.private / small.private, 1.5),
        ("report size, large / small", large.page_bytes / small.page_bytes, 1.5),
    ]
    sys.exit(show(rows))
