from ._simulate import processed as processed
from ._simulate import simulate as simulate
