# SHIM
from tfinv.loading.keras_file import custom_objects

__all__ = ["custom_objects"]
