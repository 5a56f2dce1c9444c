"""Each module finds one family of problems. `Analysis.findings` lists them in order."""
