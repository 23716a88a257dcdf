"""The headers of RFC 826, 791, 792, 768 and 9293, and the envelope that stands in for them."""

from amaranth.lib.data import StructLayout

from hw.format import Field, Format

MIN_FRAME_BYTES = 64
MAX_FRAME_BYTES = 1518
FCS_BYTES = 4

ETHERTYPE_IPV4, ETHERTYPE_ARP = 0x0800, 0x0806
ARP_REQUEST, ARP_REPLY = 1, 2
ARP_FOR_IPV4 = {"hardware": 1, "protocol": ETHERTYPE_IPV4, "mac_size": 6, "ip_size": 4}
ICMP_ECHO_REPLY, ICMP_ECHO = 0, 8
FIN, SYN, RST, PSH, ACK = 0x01, 0x02, 0x04, 0x08, 0x10
#: An envelope's ``protocol``: IPv4's numbers, and one that stands for ARP.
PROTOCOL_ARP, PROTOCOL_ICMP, PROTOCOL_TCP, PROTOCOL_UDP = 0, 1, 6, 17
#: Flags beside it: the frame is for every host, which makes ARP a request; its source is 0.0.0.0.
BROADCAST, UNADDRESSED = 0x80, 0x40

ADDRESSES = StructLayout({"mac": 48, "ip": 32, "netmask": 32, "gateway": 32})

ETHERNET = Format(
    Field("destination", 6, "the receiver's MAC address"),
    Field("source", 6, "the sender's MAC address"),
    Field("ethertype", 2, "what follows"),
)
ARP = Format(
    Field("hardware", 2, "1 for Ethernet"),
    Field("protocol", 2, "IPv4's ethertype"),
    Field("mac_size", 1, "6"),
    Field("ip_size", 1, "4"),
    Field("operation", 2, "request or reply"),
    Field("sender_mac", 6, "the sender's MAC address"),
    Field("sender_ip", 4, "its IPv4 address"),
    Field("target_mac", 6, "the asker's MAC address, in a reply"),
    Field("target_ip", 4, "the address asked for, or the asker's"),
)
IPV4 = Format(
    Field("version_length", 1, "4, and the header's words"),
    Field("service", 1, "the class of service"),
    Field("length", 2, "bytes of header and data"),
    Field("identification", 2, "joins fragments"),
    Field("fragment", 2, "three flags and the fragment's offset"),
    Field("ttl", 1, "hops left"),
    Field("protocol", 1, "what follows"),
    Field("checksum", 2, "of the header"),
    Field("source", 4, "the sender's address"),
    Field("destination", 4, "the receiver's address"),
)
UDP = Format(
    Field("source", 2, "the sender's port"),
    Field("destination", 2, "the receiver's port"),
    Field("length", 2, "bytes of header and data"),
    Field("checksum", 2, "of pseudo-header, header and data; 0 for none"),
)
ICMP = Format(
    Field("type", 1, "echo or echo reply"),
    Field("code", 1, "0"),
    Field("checksum", 2, "of header and data"),
    Field("identifier", 2, "the asker's own"),
    Field("sequence", 2, "the asker's own"),
)
TCP = Format(
    Field("source", 2, "the sender's port"),
    Field("destination", 2, "the receiver's port"),
    Field("sequence", 4, "the number of the first byte"),
    Field("acknowledgment", 4, "the number of the byte that the sender expects"),
    Field("offset", 1, "the header's words, in the high four bits"),
    Field("flags", 1, "the control bits"),
    Field("window", 2, "the bytes that the sender has room for"),
    Field("checksum", 2, "of pseudo-header, header and data"),
    Field("urgent", 2, "the urgent pointer"),
)

#: Where each layer starts in a frame. ARP happens to end where UDP and ICMP headers do.
NETWORK_START = ETHERNET.size
TRANSPORT_START = NETWORK_START + IPV4.size
PAYLOAD_START = TRANSPORT_START + UDP.size
#: A segment's envelope is followed by all that comes after its ports. The checksum's place holds
#: IPv4's length on the way in, and 0 on the way out.
SEGMENT_START = TCP.span("sequence", TRANSPORT_START).start

#: Inside the shell a packet is this and then its payload. It reads the same in both directions,
#: so a packet that is passed back unchanged is its own answer.
ENVELOPE = Format(
    Field("protocol", 1, "17 for UDP, 6 for TCP, 1 for an ICMP echo, 0 for ARP"),
    Field("peer", 4, "the other side's IPv4 address"),
    Field("peer_port", 2, "its port, or an echo's identifier"),
    Field("port", 2, "the board's port, or an echo's sequence number"),
)

#: Why a frame is dropped. It counts under the first that applies.
MAC_FAULTS = ("phy_error", "runt", "oversize", "bad_fcs")
PACKET_FAULTS = (
    "other_mac",
    "other_ethertype",
    "bad_header",
    "ip_options",
    "bad_ip_checksum",
    "other_ip",
    "ip_fragment",
    "other_protocol",
    "bad_length",
    "bad_checksum",
    "overflow",
)


def flags(*names: str) -> StructLayout:
    """One bit for each name."""
    return StructLayout(dict.fromkeys(names, 1))
