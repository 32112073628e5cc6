# SHIM, the whole file
from tfinv.evaluation.audit_protocol import PHOTO_RANGES
from tfinv.evaluation.audit_protocol import AuditProtocol as AuditPlan

__all__ = ["PHOTO_RANGES", "AuditPlan"]
