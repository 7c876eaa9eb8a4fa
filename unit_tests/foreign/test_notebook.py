"""The example notebook, in a real Jupyter kernel."""

import json

import nbformat
import pytest
from nbclient import NotebookClient

from unit_tests.project import ROOT

pytestmark = pytest.mark.slow


def test_it_shows_progress_verdicts_and_pictures_and_keys_a_model_by_its_cell(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", as_version=4)
    definitions, judging = notebook.cells[1].source, "run(study, criterion='wp1')"
    edited = definitions.replace(".relu()", ".tanh()") + f"\n{notebook.cells[3].source.rpartition('results')[0]}"
    trained = ".findings['run']['trained']"
    further = [
        "run(study, criterion='wp1', workers=2)" + trained,
        judging,
        judging + trained,
        f"{edited}{judging}{trained}",
    ]
    notebook.cells += map(nbformat.v4.new_code_cell, further)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    def shown(cell, form):
        return ["".join(output.data[form]) for output in notebook.cells[cell].outputs if form in output.get("data", {})]

    assert '":softmax"' in notebook.cells[2].outputs[0].text
    assert "trained " in "".join(output.get("text", "") for output in notebook.cells[3].outputs)
    (page,) = shown(3, "text/html")
    assert ("mine/grad-cam" in page, page.count('<img src="data:image/') >= 6) == (True, True)
    assert "erasure" in shown(5, "text/plain")[-1]
    assert all(name in shown(7, "text/html")[-1] for name in ("share_of_reference", "deeplift", "cam++", "occlusion"))
    assert shown(8, "text/plain")[-1] == "0"  # the workers key a model as the notebook does
    assert len(shown(9, "text/html")) == 1
    assert (shown(10, "text/plain")[-1], shown(11, "text/plain")[-1]) == ("0", "2")
    assert json.loads((tmp_path / "reports/latest/findings.json").read_bytes())["complete"]
