"""Files, photos and predicted relations into a store."""
