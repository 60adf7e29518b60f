from ._contrast import contrast as contrast
from ._hierarchy import landmarks as landmarks
from ._hierarchy import parents as parents
