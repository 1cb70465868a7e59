"""Sizes past which input is refused. Each is well above what real data sets hold."""

MAX_OBJECTS = 1_000
MAX_RELATIONS = 50_000
MAX_CAPTION_CHARACTERS = 2_000
MAX_RECORD_CHARACTERS = 64 << 20
MAX_PHOTO_PIXELS = 128_000_000
MAX_CANDIDATES = 1_000
