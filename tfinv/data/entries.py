# SHIM
from tfinv.data.text import plain_text as plain_text
