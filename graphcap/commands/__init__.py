"""The commands that run a part of the library and hand its results to `report`."""
