"""The plots of reports, as Matplotlib figures. `report.contents` lists them."""
