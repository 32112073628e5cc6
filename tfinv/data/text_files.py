# SHIM
from tfinv.data.text import read_text as read_text
