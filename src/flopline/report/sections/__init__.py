"""The sections of reports, before they have a form. `report.contents` lists them."""
