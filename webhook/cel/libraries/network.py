"""IP addresses and CIDR ranges."""

import ipaddress
import re

from webhook.cel.errors import EvalError
from webhook.cel.functions import function, method, succeeds
from webhook.cel.values import Opaque

_COST_OF_PARSING = 120


class IP(Opaque):
    __slots__ = ("address",)
    type_name = "net.IP"

    def __init__(self, address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> None:
        self.address = address

    def identity(self) -> object:
        return self.address

    def __str__(self) -> str:
        return str(self.address)


class CIDR(Opaque):
    """A range as it was written: the bits after the prefix are kept."""

    __slots__ = ("base", "length")
    type_name = "net.CIDR"

    def __init__(self, base: IP, length: int) -> None:
        self.base = base
        self.length = length

    def prefix_of(self, address: IP) -> int:
        spare = address.address.max_prefixlen - self.length
        return int(address.address) >> spare << spare

    def identity(self) -> object:
        return self.base.address, self.length

    def __str__(self) -> str:
        return f"{self.base}/{self.length}"


@function("ip", cost=_COST_OF_PARSING)
def ip(text: str) -> IP:
    # Few policies read addresses, and every start would pay for this import.
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        raise EvalError(f"'{text[:50]}' is not an IP address") from None
    if "%" in text or getattr(address, "ipv4_mapped", None) is not None:
        raise EvalError(f"'{text[:50]}' has a zone or is an IPv4-mapped IPv6 address, and neither is allowed")
    return IP(address)


@function("cidr", cost=_COST_OF_PARSING)
def cidr(text: str) -> CIDR:
    address, _, length = text.rpartition("/")
    if re.fullmatch(r"0|[1-9][0-9]{0,2}", length) and int(length) <= (base := ip(address)).address.max_prefixlen:
        return CIDR(base, int(length))
    raise EvalError(f"'{text[:50]}' is not a CIDR range such as 10.0.0.0/8")


@function("isIP", cost=_COST_OF_PARSING)
def is_ip(text: str) -> bool:
    return succeeds(ip, text)


@function("isCIDR", cost=_COST_OF_PARSING)
def is_cidr(text: str) -> bool:
    return succeeds(cidr, text)


@function("ip.isCanonical", cost=2 * _COST_OF_PARSING)
def is_canonical(text: str) -> bool:
    return str(ip(text)) == text


@function("string", cost=_COST_OF_PARSING)
def to_string(value: IP | CIDR) -> str:
    return str(value)


@method("family")
def family(value: IP) -> int:
    return value.address.version


@method("isUnspecified")
def is_unspecified(value: IP) -> bool:
    return value.address.is_unspecified


@method("isLoopback")
def is_loopback(value: IP) -> bool:
    return value.address.is_loopback


@method("isLinkLocalUnicast")
def is_link_local_unicast(value: IP) -> bool:
    return value.address.is_link_local


@method("isLinkLocalMulticast")
def is_link_local_multicast(value: IP) -> bool:
    packed = value.address.packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0x0F == 2


@method("isGlobalUnicast", cost=40)
def is_global_unicast(value: IP) -> bool:
    """Private ranges count, as in Go."""
    address = value.address
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and address.packed != b"\xff" * 4


@method("containsIP", cost=_COST_OF_PARSING)
def contains_ip(network: CIDR, value: IP | str) -> bool:
    value = ip(value) if isinstance(value, str) else value
    return family(value) == family(network.base) and network.prefix_of(value) == network.prefix_of(network.base)


@method("containsCIDR", cost=_COST_OF_PARSING)
def contains_cidr(network: CIDR, other: CIDR | str) -> bool:
    other = cidr(other) if isinstance(other, str) else other
    return other.length >= network.length and contains_ip(network, other.base)


@method("ip")
def base_of(network: CIDR) -> IP:
    return network.base


@method("masked", cost=40)
def masked(network: CIDR) -> CIDR:
    return CIDR(IP(type(network.base.address)(network.prefix_of(network.base))), network.length)


@method("prefixLength")
def prefix_length(network: CIDR) -> int:
    return network.length
