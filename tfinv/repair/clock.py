from tfinv.clock import Clock as Clock  # SHIM
from tfinv.clock import now as now  # SHIM
