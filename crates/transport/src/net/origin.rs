//! Where connections come from, so that a flood from one place evicts only its own.

use std::net::{IpAddr, Ipv6Addr};

/// An IPv4 address, or the /64 of an IPv6 address, since one machine may use all of that. The
/// default stands for all connections whose address is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(Option<IpAddr>);

impl From<IpAddr> for Origin {
    fn from(address: IpAddr) -> Self {
        Origin(Some(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }))
    }
}

impl Origin {
    /// A number that differs for each origin.
    pub fn number(self) -> u128 {
        match self.0 {
            Some(IpAddr::V4(address)) => address.to_ipv6_mapped().to_bits(),
            Some(IpAddr::V6(address)) => address.to_bits(),
            None => u128::MAX,
        }
    }

    /// Given the origins of connections, oldest first, the place of the one to evict: the oldest
    /// from the origin that has most.
    pub fn to_evict(origins: &[Origin]) -> Option<usize> {
        let crowd = |origin: Origin| origins.iter().filter(|&&other| other == origin).count();
        (0..origins.len()).rev().max_by_key(|&place| crowd(origins[place]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_of_the_largest_crowd_is_evicted() {
        for (addresses, place) in [
            (&[][..], None),
            (&["192.0.2.1", "192.0.2.2", "192.0.2.3"], Some(0)),
            (&["192.0.2.1", "192.0.2.2", "192.0.2.2"], Some(1)),
            (&["::ffff:192.0.2.1", "::ffff:192.0.2.2", "192.0.2.2"], Some(1)),
            (&["2001:db8:0:1::1", "2001:db8::1", "2001:db8::2"], Some(1)),
        ] {
            let origin = |text: &&str| Origin::from(text.parse::<IpAddr>().unwrap());
            let origins: Vec<_> = addresses.iter().map(origin).collect();
            assert_eq!(Origin::to_evict(&origins), place, "{addresses:?}");
        }
    }
}
