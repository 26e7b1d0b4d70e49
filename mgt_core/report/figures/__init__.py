"""Plotly figures of saved runs. `style` holds what they share."""
