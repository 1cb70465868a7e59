"""`python -m graphcap.samples coffee` prints a sample photo's path."""

import sys

from graphcap.samples import sample_photo

print(sample_photo(*sys.argv[1:]))
