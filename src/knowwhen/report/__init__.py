"""The report: where systems fail, as typed results and as one page."""
