"""Brings stored records of any earlier format to the current one."""
