//! The packets on the wire: ARP, and pieces of frames in UDP over IPv4.
//!
//! A piece starts with [`MAGIC`], then its frame's number (8 bytes), the frame's length and its own
//! offset (2 each), all big-endian. UDP's checksum is left out, since every frame is authenticated.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;

use etherparse::{
    ArpEthIpv4Packet, ArpOperation, ArpPacket, EtherType, Ethernet2Header, IpNumber, Ipv4Header,
    UdpHeader,
};

use crate::junk::Junk;

pub type Mac = [u8; 6];

pub const BROADCAST: Mac = [0xff; 6];
pub const MTUS: RangeInclusive<u16> = 576..=9000;
/// No MTU makes a sender cut longer frames.
pub const MAX_FRAME_BYTES: usize = *MTUS.end() as usize;
/// The last byte is the version.
const MAGIC: [u8; 4] = *b"rcp\x01";
const PIECE_HEADER_BYTES: usize = 16;
const TIME_TO_LIVE: u8 = 64;

/// This end of the wire.
#[derive(Clone, Copy)]
pub struct Station {
    pub mac: Mac,
    pub address: SocketAddrV4,
    pub mtu: u16,
}

#[derive(Debug, PartialEq)]
pub enum Packet<'a> {
    Arp { sender: Ipv4Addr, mac: Mac, asks_for_us: bool },
    Piece(SocketAddrV4, Piece<'a>),
}

/// A part of a frame. Once parsed, it is not empty and lies within its frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece<'a> {
    pub frame: u64,
    pub frame_bytes: u16,
    pub offset: u16,
    pub bytes: &'a [u8],
}

/// How much of a frame one packet carries.
pub fn piece_bytes(mtu: u16) -> usize {
    usize::from(mtu) - Ipv4Header::MIN_LEN - UdpHeader::LEN - PIECE_HEADER_BYTES
}

impl Station {
    /// Asks who has `target`, or answers the one at `asker`. Asking for ourselves announces us.
    pub fn arp<T>(
        &self,
        target: Ipv4Addr,
        asker: Option<Mac>,
        emit: impl FnOnce(&[&[u8]]) -> T,
    ) -> T {
        let arp = ArpEthIpv4Packet {
            operation: if asker.is_some() { ArpOperation::REPLY } else { ArpOperation::REQUEST },
            sender_mac: self.mac,
            sender_ipv4: self.address.ip().octets(),
            target_mac: asker.unwrap_or_default(),
            target_ipv4: target.octets(),
        };
        emit(&[&self.ethernet(asker.unwrap_or(BROADCAST), EtherType::ARP), &arp.to_bytes()])
    }

    /// Gives `emit` the parts of the packet that carries `piece`, which fits the MTU.
    pub fn udp<T>(
        &self,
        via: Mac,
        to: SocketAddrV4,
        piece: Piece<'_>,
        emit: impl FnOnce(&[&[u8]]) -> T,
    ) -> T {
        let length = (UdpHeader::LEN + PIECE_HEADER_BYTES + piece.bytes.len()) as u16;
        let mut ip = Ipv4Header {
            total_len: Ipv4Header::MIN_LEN_U16 + length,
            dont_fragment: true,
            time_to_live: TIME_TO_LIVE,
            protocol: IpNumber::UDP,
            source: self.address.ip().octets(),
            destination: to.ip().octets(),
            ..Default::default()
        };
        ip.header_checksum = ip.calc_header_checksum();
        let (source_port, destination_port) = (self.address.port(), to.port());
        let udp = UdpHeader { source_port, destination_port, length, checksum: 0 };
        let mut header = [0; PIECE_HEADER_BYTES];
        header[..4].copy_from_slice(&MAGIC);
        header[4..12].copy_from_slice(&piece.frame.to_be_bytes());
        header[12..14].copy_from_slice(&piece.frame_bytes.to_be_bytes());
        header[14..].copy_from_slice(&piece.offset.to_be_bytes());
        let ethernet = self.ethernet(via, EtherType::IPV4);
        emit(&[&ethernet, &ip.to_bytes(), &udp.to_bytes(), &header, piece.bytes])
    }

    fn ethernet(&self, destination: Mac, ether_type: EtherType) -> [u8; Ethernet2Header::LEN] {
        Ethernet2Header { source: self.mac, destination, ether_type }.to_bytes()
    }

    pub fn parse<'a>(&self, packet: &'a [u8]) -> Result<Packet<'a>, Junk> {
        let (ethernet, rest) = Ethernet2Header::from_slice(packet).or(Err(Junk::Truncated))?;
        let is_for_us = ethernet.destination == self.mac;
        match ethernet.ether_type {
            EtherType::ARP if is_for_us || ethernet.destination == BROADCAST => {
                self.parse_arp(rest)
            }
            EtherType::IPV4 if is_for_us => self.parse_ip(rest),
            _ => Err(Junk::Foreign),
        }
    }

    fn parse_arp(&self, bytes: &[u8]) -> Result<Packet<'static>, Junk> {
        let arp = ArpPacket::from_slice(bytes).or(Err(Junk::Truncated))?;
        let arp = arp.try_eth_ipv4().or(Err(Junk::Foreign))?;
        let (sender, us) = (arp.sender_ipv4_addr(), *self.address.ip());
        let is_group = arp.sender_mac[0] & 1 == 1;
        require(!is_group, Junk::Foreign)?;
        let asks_for_us =
            arp.operation == ArpOperation::REQUEST && arp.target_ipv4_addr() == us && sender != us;
        Ok(Packet::Arp { sender, mac: arp.sender_mac, asks_for_us })
    }

    fn parse_ip<'a>(&self, bytes: &'a [u8]) -> Result<Packet<'a>, Junk> {
        require(bytes.len() >= Ipv4Header::MIN_LEN, Junk::Truncated)?;
        let (ip, rest) = Ipv4Header::from_slice(bytes).or(Err(Junk::Foreign))?;
        let is_ours = ip.protocol == IpNumber::UDP
            && ip.destination == self.address.ip().octets()
            && ip.fragment_offset.value() == 0
            && ip.header_checksum == ip.calc_header_checksum();
        require(is_ours, Junk::Foreign)?;
        let (udp, rest) = UdpHeader::from_slice(rest).or(Err(Junk::Truncated))?;
        require(udp.destination_port == self.address.port(), Junk::Foreign)?;
        require(ip.total_len <= self.mtu && !ip.more_fragments, Junk::Oversized)?;
        require(ip.payload_len().is_ok_and(|length| udp.length <= length), Junk::Truncated)?;
        // Ethernet pads short packets.
        let length = usize::from(udp.length).checked_sub(UdpHeader::LEN);
        let payload = length.and_then(|length| rest.get(..length)).ok_or(Junk::Truncated)?;
        let from = SocketAddrV4::new(ip.source.into(), udp.source_port);
        Ok(Packet::Piece(from, parse_piece(payload)?))
    }
}

fn parse_piece(payload: &[u8]) -> Result<Piece<'_>, Junk> {
    let mut bytes = payload.strip_prefix(&MAGIC).ok_or(Junk::Foreign)?;
    let frame = u64::from_be_bytes(take(&mut bytes)?);
    let frame_bytes = u16::from_be_bytes(take(&mut bytes)?);
    let offset = u16::from_be_bytes(take(&mut bytes)?);
    require(!bytes.is_empty(), Junk::Truncated)?;
    let end = usize::from(offset) + bytes.len();
    require((end..=MAX_FRAME_BYTES).contains(&frame_bytes.into()), Junk::Oversized)?;
    Ok(Piece { frame, frame_bytes, offset, bytes })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Junk> {
    let (first, rest) = bytes.split_first_chunk().ok_or(Junk::Truncated)?;
    *bytes = rest;
    Ok(*first)
}

fn require(condition: bool, otherwise: Junk) -> Result<(), Junk> {
    condition.then_some(()).ok_or(otherwise)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECE: Piece = Piece { frame: 7, frame_bytes: 10, offset: 6, bytes: b"tail" };

    fn station(number: u8) -> Station {
        let address = SocketAddrV4::new([192, 0, 2, number].into(), 7500);
        Station { mac: [2, 0, 0, 0, 0, number], address, mtu: 1500 }
    }

    fn packet(piece: Piece<'_>) -> Vec<u8> {
        station(1).udp(station(2).mac, station(2).address, piece, |parts| parts.concat())
    }

    #[test]
    fn a_piece_survives_padding_and_no_cut() {
        let mut packet = packet(PIECE);
        for length in 0..packet.len() {
            assert_eq!(station(2).parse(&packet[..length]), Err(Junk::Truncated), "{length}");
        }
        packet.extend([0; 9]);
        assert_eq!(station(2).parse(&packet), Ok(Packet::Piece(station(1).address, PIECE)));
    }

    #[test]
    fn a_full_piece_fills_the_mtu_and_anything_longer_is_oversized() {
        let long = |bytes| packet(Piece { frame_bytes: 9000, bytes: &vec![1; bytes], ..PIECE });
        assert_eq!(long(piece_bytes(1500)).len(), 1514);
        assert!(station(2).parse(&long(piece_bytes(1500))).is_ok());
        for packet in [
            long(piece_bytes(1500) + 1),
            packet(Piece { frame_bytes: 9001, ..PIECE }),
            packet(Piece { offset: 7, ..PIECE }),
            packet(Piece { offset: u16::MAX, ..PIECE }),
        ] {
            assert_eq!(station(2).parse(&packet), Err(Junk::Oversized));
        }
    }

    #[test]
    fn any_changed_byte_is_survived_and_a_changed_address_is_foreign() {
        let arp = station(1).arp(*station(2).address.ip(), None, |parts| parts.concat());
        for whole in [packet(PIECE), arp] {
            for (place, change) in (0..whole.len()).flat_map(|at| (1..=255).map(move |by| (at, by)))
            {
                let mut packet = whole.clone();
                packet[place] ^= change;
                let parsed = station(2).parse(&packet);
                // Our MAC address, the IP header, our port and the magic.
                if whole.len() > 42 && matches!(place, 0..6 | 14..34 | 36..38 | 42..46) {
                    assert!(parsed.is_err() || place == 20 && change & 0x80 != 0, "{place}");
                }
            }
        }
        assert_eq!(station(3).parse(&packet(PIECE)), Err(Junk::Foreign));
    }
}
