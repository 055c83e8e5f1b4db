"""report.html: one offline page about a run or a study, made from its folder alone."""
