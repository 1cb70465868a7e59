"""Caption metrics, relation recall and significance."""
