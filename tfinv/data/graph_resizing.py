# SHIM
from tfinv.data.image_form import resize_in_graph

__all__ = ["resize_in_graph"]
