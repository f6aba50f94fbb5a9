"""Which ROS 2 distributions harm each other on one network."""

# Their discovery data has ids of 24 bytes, and that of later ones has 16 (ros2/rmw_fastrtps 797).
_LONG_IDS = ("foxy", "galactic", "humble")
HUMBLE_UPGRADE = (
    "sudo apt update && sudo apt upgrade, for rosidl_typesupport_fastrtps 2.2.3 or newer"
)


def harmful_mix(own: str, others: dict[str, str]) -> str:
    """Warns of members, given as name: distribution, that clash with ours. "" means unknown."""
    clashes = [
        f"{name} runs ROS 2 {distro}"
        for name, distro in sorted(others.items())
        if own and distro and (own in _LONG_IDS) != (distro in _LONG_IDS)
    ]
    if not clashes:
        return ""
    more = f" (and {len(clashes) - 1} more differ)" if len(clashes) > 1 else ""
    return (
        f"{clashes[0]}{more}, and this member {own}: the mix can exhaust the older machine's "
        f"memory. Use one distribution, or on Humble run {HUMBLE_UPGRADE}"
    )
