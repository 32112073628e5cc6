# SHIM
from tfinv.data.readers.digits import read_digits as read_digits
