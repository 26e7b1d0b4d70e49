"""Views of saved runs: tables, Plotly figures and the HTML report. None of them needs a model."""
