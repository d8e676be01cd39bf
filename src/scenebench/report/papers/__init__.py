"""Each paper's tables and figures, as a view over the general scores."""

from scenebench.report.papers import jallet2017, patiyal2016

# By study name.
PAPER_VIEWS = {"jallet2017": jallet2017.build_items, "patiyal2016": patiyal2016.build_items}
