"""The findings, tables and figures of the tasks beyond detection, a module for each."""
