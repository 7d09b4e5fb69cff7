//! Frames as UDP packets on one port.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Instant;

use recipe_core::transport::Dropped;

use super::Settings;
use super::device::{BURST, Port};
use super::neighbours::Neighbours;
use super::settings::Gateway;
use crate::datagram::assembly::Assembly;
use crate::datagram::packet::{self, Mac, Packet, Piece, Station};

const BURSTS_PER_POLL: usize = 8;
const MAX_WAITING_FRAMES: usize = 256;

pub struct Wire {
    port: Port,
    mtu: u16,
    gateway: Option<Gateway>,
    /// Absent until our own address is known.
    station: Option<Station>,
    neighbours: Neighbours,
    /// Frames whose next hop has yet to answer ARP, oldest first.
    waiting: VecDeque<(SocketAddrV4, Vec<u8>)>,
    assembly: Assembly,
    frames_sent: u64,
    /// Keyed, since a peer drops a frame whose number a stranger has used before.
    numbering: RandomState,
    pub dropped: Dropped,
}

/// What one poll of the port brought.
#[derive(Default)]
pub struct Intake {
    pub had_pieces: bool,
    pub has_more: bool,
}

impl Wire {
    pub fn new(port: Port, settings: &Settings) -> Self {
        Wire {
            port,
            mtu: settings.mtu,
            gateway: settings.gateway,
            station: None,
            neighbours: Neighbours::default(),
            waiting: VecDeque::new(),
            assembly: Assembly::new(),
            frames_sent: 0,
            numbering: RandomState::new(),
            dropped: Dropped::default(),
        }
    }

    /// Takes on an address, and tells the link.
    pub fn claim(&mut self, address: SocketAddrV4) {
        let station = self.station.insert(Station { mac: self.port.mac(), address, mtu: self.mtu });
        station.arp(*address.ip(), None, |parts| self.port.queue(parts));
    }

    pub fn receive(&mut self, mut deliver: impl FnMut(SocketAddrV4, &[u8])) -> Intake {
        let mut intake = Intake::default();
        let Some(station) = self.station else { return intake };
        let mut arps = Vec::new();
        intake.has_more = (0..BURSTS_PER_POLL).all(|_| {
            let count = self.port.receive(|packet| match station.parse(packet) {
                Ok(Packet::Piece(from, piece)) => {
                    intake.had_pieces = true;
                    self.assembly.add(from, piece, &mut self.dropped, |frame| deliver(from, frame));
                }
                Ok(Packet::Arp { sender, mac, asks_for_us }) => {
                    arps.push((sender, mac, asks_for_us))
                }
                Err(junk) => junk.count(&mut self.dropped),
            });
            count == BURST
        });
        for (sender, mac, asks_for_us) in arps {
            if asks_for_us {
                station.arp(sender, Some(mac), |parts| self.port.queue(parts));
            }
            if self.neighbours.learn(sender, mac) {
                self.release(station, sender, mac);
            }
        }
        intake
    }

    fn release(&mut self, station: Station, hop: Ipv4Addr, mac: Mac) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|(to, frame)| {
            let is_due = self.next_hop(*to) == hop;
            if is_due {
                self.split(station, mac, *to, frame);
            }
            !is_due
        });
        self.waiting = waiting;
    }

    fn next_hop(&self, to: SocketAddrV4) -> Ipv4Addr {
        self.gateway.map_or(*to.ip(), |gateway| gateway.next_hop(*to.ip()))
    }

    /// Queues a frame of at most [`packet::MAX_FRAME_BYTES`].
    pub fn send(&mut self, to: SocketAddrV4, frame: &[u8], now: Instant) {
        let Some(station) = self.station else { return };
        let hop = self.next_hop(to);
        let ask = || _ = station.arp(hop, None, |parts| self.port.queue(parts));
        // Seats on one machine share the loopback interface and its address.
        let is_here = hop == *station.address.ip();
        match if is_here { Some(station.mac) } else { self.neighbours.find(hop, now, ask) } {
            Some(mac) => self.split(station, mac, to, frame),
            None => {
                if self.waiting.len() == MAX_WAITING_FRAMES {
                    self.waiting.pop_front();
                    self.dropped.overflowed += 1;
                }
                self.waiting.push_back((to, frame.to_vec()));
            }
        }
    }

    fn split(&mut self, station: Station, via: Mac, to: SocketAddrV4, frame: &[u8]) {
        let piece_bytes = packet::piece_bytes(self.mtu);
        let mut pieces = frame.chunks(piece_bytes).enumerate();
        self.frames_sent += 1;
        let number = self.numbering.hash_one(self.frames_sent);
        let is_queued = self.port.room() >= pieces.len()
            && pieces.all(|(place, bytes)| {
                let (frame_bytes, offset) = (frame.len() as u16, (place * piece_bytes) as u16);
                let piece = Piece { frame: number, frame_bytes, offset, bytes };
                station.udp(via, to, piece, |parts| self.port.queue(parts))
            });
        self.dropped.overflowed += u64::from(!is_queued);
    }

    /// Hands queued packets to the device, and returns whether it took any.
    pub fn transmit(&mut self) -> bool {
        self.port.transmit() > 0
    }
}
