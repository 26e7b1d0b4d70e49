import nbformat
from nbclient import NotebookClient

from tests.servers import free_port
from tests.ui.apps import ROOT


def test_the_example_notebook_shows_tables_figures_and_the_app(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_SERVER_PORT", port := str(free_port()))
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [[each.data for each in cell.outputs if "data" in each] for cell in notebook.cells if "outputs" in cell]
    _, (report, *figures), [results], [confusion], [answer], [answers], [app] = shown
    assert all(words in report["text/html"] for words in ("zipped", "TPR at 1% FPR", "<table"))
    assert all("application/vnd.plotly.v1+json" in figure for figure in (figures[0], confusion))
    assert results["text/html"].count("<tr>") == 4
    assert "Probability of machine text" in answer["text/html"]
    assert "<th>verdict</th>" in answers["text/html"]
    assert f'<iframe src="http://127.0.0.1:{port}/"' in app["text/html"]
