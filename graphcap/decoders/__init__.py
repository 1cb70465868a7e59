"""One file per decoder, and the search that all share."""
