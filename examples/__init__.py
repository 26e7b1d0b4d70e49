"""The bundled example. Load it with `mgt_core.load_data("example")`."""
