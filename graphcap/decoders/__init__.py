"""One file per decoder, and the search and sampling that all share."""
