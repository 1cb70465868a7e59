"""The `graphcap` command."""
