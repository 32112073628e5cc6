# SHIM
from tfinv.data.text import some as some
