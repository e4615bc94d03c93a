"""All of the policy `node-fit`: whether pods would fit on a cluster's nodes if those were empty. Start at finder.py.

Every figure is an upper bound, so "does not fit" is proved and "fits" is only likely.
"""
