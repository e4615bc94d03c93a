"""The policy `typos`: what every program accepts, and none reads as its author meant it."""
