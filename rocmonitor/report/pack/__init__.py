"""The validation pack: what a committee reads about a range of periods, as HTML or as a workbook."""
