"""The HTML report: its findings, figures and tables, and the page that holds them."""
