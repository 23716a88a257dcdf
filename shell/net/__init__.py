"""The network stack: RGMII, the MAC, ARP, IPv4, ICMP echo and UDP."""
