"""The concept model: what people would say of a photo, as a graph on its boxes."""
