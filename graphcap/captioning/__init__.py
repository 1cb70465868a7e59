"""The task of captioning graphs."""
