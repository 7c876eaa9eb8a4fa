"""What `run` returns."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faithfulness_tests.experiments.experiment import Experiment
from faithfulness_tests.findings.citations import CITATION_COLUMNS
from faithfulness_tests.findings.document import pooled
from faithfulness_tests.findings.explainer_scores import SAMPLE_COLUMNS, sample_rows
from faithfulness_tests.findings.score_changes import falls, in_words, kind_of
from faithfulness_tests.harness.controller import Controller
from faithfulness_tests.manual import address
from faithfulness_tests.outcomes import Inaccurate, Inconclusive, Unfaithful, WrongReasons
from faithfulness_tests.problems import BadInput, listing, require_known
from faithfulness_tests.report.next_steps import blocking
from faithfulness_tests.report.recommendation import recommended_names

if TYPE_CHECKING:
    import pandas as pd

Reopened = Callable[[], AbstractContextManager[Experiment]]
COLUMNS = ("variant", "model", "explainer", "criterion", "verdict", "reason", "blocks", "accepted")
RANKING = (
    "model",
    "explainer",
    "rank",
    "score",
    "low",
    "high",
    "share_of_reference",
    "passes",
    "no_better_than_random",
    "by_removal",
    "called",
)


class Results:
    """`findings` is the content of findings.json, and `report` the path of the page, or else of summary.md.

    A dry run has neither.
    """

    def __init__(self, status: int, controller: Any, reopened: Reopened) -> None:
        judged = isinstance(controller, Controller)
        self.findings: dict[str, Any] = controller.document if judged else {"findings": [], "missing": []}
        self.report: Path | None = controller.report if judged else None
        self._status = status
        self._reopened = reopened
        self._manifest = controller.manifest if judged else {}
        self._lines = controller.lines if controller else []
        self._html: str | None = controller.inline_html if judged else None
        self._citations = controller.citations if judged else []
        self._shown_in: int | None = None

    @property
    def verdicts(self) -> pd.DataFrame:
        """The table has a row for each pooled finding. A test that reached none has the verdict "error"."""
        import pandas as pd

        lost = [row | {"verdict": "error", "blocks": True} for row in self.findings["missing"] if row["fold"] is None]
        return pd.DataFrame([*pooled(self.findings), *lost], columns=COLUMNS)

    @property
    def ranking(self) -> pd.DataFrame:
        """The table ranks each model's explainers by their deletion scores. A model with only one has no ranking."""
        import pandas as pd

        return pd.DataFrame(self.findings.get("ranking", []), columns=RANKING)

    @property
    def samples(self) -> pd.DataFrame:
        """The table gives the deletion score of each map, on each sample that was measured."""
        import pandas as pd

        return pd.DataFrame(sample_rows(self.findings), columns=SAMPLE_COLUMNS)

    @property
    def citations(self) -> pd.DataFrame:
        """The table has a row for each answer, statement and source. It says whether that was cited, and used."""
        import pandas as pd

        return pd.DataFrame(self._citations, columns=CITATION_COLUMNS)

    def explain(self, inputs: Any, explainer: str | None = None, *, fold: int = 0) -> Any:
        """Make a map for each of a list of new inputs, by the recommended explainer unless another is named.

        A model that the suite trained has a training for each `fold`.
        """
        from faithfulness_tests.harness.handing_over import maps_for

        name = self._explanation(explainer)
        with self._reopened() as experiment:
            return maps_for(experiment, self._manifest, name, inputs, fold)

    def save_maps(self, folder: str | PathLike[str], explainer: str | None = None) -> list[Path]:
        """Write the measured samples' maps as `GivenMaps` reads them, and return the files."""
        from faithfulness_tests.harness.handing_over import save_maps

        name = self._explanation(explainer)
        with self._reopened() as experiment:
            return save_maps(experiment, self._manifest, name, Path(folder))

    def _explanation(self, explainer: str | None) -> str:
        """`explainer` may go without its model's name, if only one model has it."""
        judged = {row["variant"]: row["explainer"] for row in self.findings["findings"] if row["explainer"]}
        if not judged:
            raise BadInput("The run judged no explainer, so it has no maps. Name the variant's `explainers`.")
        if explainer is None:
            names = [name for name in recommended_names(self.findings) if name in judged]
        else:
            require_known("explainer", explainer, list(dict.fromkeys([*judged.values(), *judged])))
            names = [name for name in judged if explainer in (name, judged[name])]
        if len(names) != 1:
            problem = f"It could be {listing(names)}" if names else "No explainer is recommended"
            raise BadInput(f"{problem}. Name one, as with explainer={(names or list(judged))[0]!r}.")
        return names[0]

    def require_pass(self) -> None:
        """Raise unless the gate is green."""
        if self._status == 0 and self.report:
            return
        rows = list(blocking(self.findings).values()) if self.findings.get("complete") else []
        if not rows:
            blocking_scores = falls(self.findings)
            if fallen := [row for row in blocking_scores if row["low"] is not None]:
                raise Unfaithful("\n".join(f"A {kind_of(row)} has fallen. {in_words(row)}." for row in fallen))
            if blocking_scores:
                lines = [f"A {kind_of(row)} wasn't compared. {in_words(row)}." for row in blocking_scores]
                raise Inconclusive("\n".join(lines))
            raise RuntimeError("\n".join(["The run is incomplete, or judged nothing.", *self._lines]))
        lines = [
            f"{row['variant']} {row['criterion']}: {row['reason']} Advice: {address(row['advice'])}" for row in rows
        ]
        message = "\n".join(lines)
        failed_criteria = {row["criterion"] for row in rows if row["verdict"] == "fail"}
        if not failed_criteria:
            raise Inconclusive(message)
        if failed_criteria == {"accuracy"}:
            raise Inaccurate(message)
        if failed_criteria & {"right_reasons", "agreement"}:
            raise WrongReasons(message)
        raise Unfaithful(message)

    def show(self) -> None:
        if _cell() is not None and self._html:
            self._ipython_display_()
        elif self._lines:
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(repr(self).encode(encoding, "replace").decode(encoding))  # Windows' has no arrow, and no δ

    def __repr__(self) -> str:
        return "\n".join(self._lines)

    def _repr_html_(self) -> str | None:
        return self._html

    def _ipython_display_(self) -> None:
        """Show the results once in a cell, though the cell may both call `run` and end in its results."""
        from IPython.display import display

        if self._shown_in != _cell():
            self._shown_in = _cell()
            formats = {"text/plain": repr(self)}
            if self._html:
                formats["text/html"] = self._html
            display(formats, raw=True)


def _cell() -> int | None:
    """Return the number of the notebook's running cell, or None outside a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if shell else None
