"""The task of detecting objects, by Faster R-CNN."""
