"""A timeline as files: tables, subtitles, an ELAN file, a plot and a review page."""
