from ipaddress import ip_address

import pytest

from cwac_mcp.security.address_policy import AddressPolicy, AddressRefusedError, is_loopback

PUBLIC = "93.184.216.34"
PRIVATE = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "224.0.0.1"]
PRIVATE += [
    "::1",
    "::",
    "fe80::1",
    "fec0::1",
    "fd12::1",
    "::ffff:10.0.0.1",
    "64:ff9b::a00:1",
    "2002:a00:1::",
    "::a00:1",
]
METADATA = ["169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254", "100.100.100.200", "168.63.129.16"]


def create_policy(site, other, private_site=True):
    """Return a policy for site.test, with a fake resolver. Each look-up of the site takes the next answer in `site`."""
    answers = iter(site)

    async def resolve_host(host):
        return [ip_address(text) for text in (next(answers) if host == "site.test" else other).split()]

    return AddressPolicy("https://site.test/", private_site=private_site, resolver=resolve_host)


@pytest.mark.parametrize("address", PRIVATE)
async def test_private_address_is_allowed_for_private_site_only(address):
    assert await create_policy(["10.0.0.5"], address).resolve_allowed_addresses("other.test") == [ip_address(address)]
    with pytest.raises(AddressRefusedError, match="a public site may not lead"):
        await create_policy([PUBLIC], address).resolve_allowed_addresses("other.test")


@pytest.mark.parametrize("address", METADATA)
async def test_cloud_metadata_is_always_refused(address):
    for host in ("site.test", "other.test"):
        with pytest.raises(AddressRefusedError, match="metadata"):
            await create_policy([address], address).resolve_allowed_addresses(host)
    assert (
        AddressPolicy(f"http://{f'[{address}]' if ':' in address else address}/", private_site=True).get_direct_host()
        is None
    )


async def test_host_with_public_and_private_addresses_is_public():
    both = create_policy([f"127.0.0.1 {PUBLIC}"], "127.0.0.1")
    assert await both.resolve_allowed_addresses("site.test") == [ip_address(PUBLIC)]
    with pytest.raises(AddressRefusedError):
        await both.resolve_allowed_addresses("other.test")


async def test_site_address_is_pinned_against_dns_rebinding():
    rebinding = create_policy([PUBLIC, "127.0.0.1"], "")
    assert [await rebinding.resolve_allowed_addresses("site.test") for _ in range(2)] == [[ip_address(PUBLIC)]] * 2


async def test_private_site_is_refused_if_disallowed():
    with pytest.raises(AddressRefusedError, match="does not allow"):
        await create_policy(["10.0.0.5"], "", private_site=False).resolve_allowed_addresses("site.test")


def test_is_loopback_uses_only_url():
    assert all(map(is_loopback, ["http://localhost:3000", "http://a.localhost/", "http://127.9.0.1", "http://[::1]/"]))
    assert not any(
        map(is_loopback, ["http://localhost.example.org", "http://127.0.0.1.example.org", "http://10.0.0.1"])
    )
