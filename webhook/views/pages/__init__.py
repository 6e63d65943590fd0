"""The parts of every page, saved or live. uplot/ is the chart library, as released."""
