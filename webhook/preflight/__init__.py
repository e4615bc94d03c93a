"""Why a job would never start, even in an empty cluster. Each module finds the obstacles that one policy reports.

A false alarm costs more than a miss, because people stop reading warnings. When in doubt, a module says nothing.
"""
