"""Lists of labelled clips, as CSV files or workbooks."""
