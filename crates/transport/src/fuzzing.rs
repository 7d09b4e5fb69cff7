//! The checks of the parsers of streams and of datagrams.

use std::net::SocketAddrV4;

use recipe_core::fuzzing::{Target, choice, choose, join, reads, records};
use recipe_core::transport::Dropped;

use crate::datagram::assembly::Assembly;
use crate::datagram::packet::{self, Packet, Piece, Station};
use crate::junk::Junk;
use crate::stream::framing::{self, Decoder, PREAMBLE};

/// A stream's frames are the same however it is split, and encode to the bytes that came.
pub const STREAM: Target = Target { name: "stream", seeds: stream_seeds, check: check_stream };

/// A piece lies within its frame and encodes to itself, and no packets spoil another sender's frame.
/// Each record is a packet, or a piece that is given sound headers.
pub const DATAGRAMS: Target =
    Target { name: "datagrams", seeds: datagram_seeds, check: check_datagrams };

fn stream_of(frames: &[Vec<u8>]) -> Vec<u8> {
    let mut stream = PREAMBLE.to_vec();
    frames.iter().for_each(|frame| framing::encode(frame, &mut stream));
    stream
}

fn stream_seeds() -> Vec<Vec<u8>> {
    vec![stream_of(&[1, 4, 3, 40, 2].map(|length| vec![0; length]))]
}

fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Vec<u8>>, Result<bool, Junk>) {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    let outcome =
        reads.into_iter().try_for_each(|bytes| decoder.feed(bytes, |it| frames.push(it.to_vec())));
    (frames, outcome.map(|()| decoder.is_within_frame()))
}

fn check_stream(input: &[u8]) -> bool {
    let whole = decode([input]);
    assert_eq!(decode(reads(input)), whole);
    let (frames, outcome) = whole;
    let stream = stream_of(&frames);
    assert!(frames.is_empty() || input.starts_with(&stream));
    assert!(outcome != Ok(false) || stream.starts_with(input));
    !frames.is_empty() && outcome.is_ok()
}

const MTU: u16 = *packet::MTUS.start();
const US: Station = station(2, 7500);
const THEM: Station = station(1, 7500);

const fn station(number: u8, port: u16) -> Station {
    let address = SocketAddrV4::new(std::net::Ipv4Addr::new(192, 0, 2, number), port);
    Station { mac: [2, 0, 0, 0, 0, number], address, mtu: MTU }
}

fn packet_of(from: Station, piece: Piece) -> Vec<u8> {
    from.udp(US.mac, US.address, piece, |parts| parts.concat())
}

fn datagram_seeds() -> Vec<Vec<u8>> {
    let piece = |offset| Piece { frame: 7, frame_bytes: 8, offset, bytes: b"half" };
    let packets = [
        THEM.arp(*US.address.ip(), None, |parts| parts.concat()),
        packet_of(THEM, piece(4)),
        packet_of(THEM, piece(0)),
    ];
    let pieces: [&[u8]; 2] = [b"\x07\0\x08\0\0half", b"\x07\0\x08\0\x04half"];
    vec![join(packets.map(|it| choose(0, &it))), join(pieces.map(|it| choose(1, it)))]
}

fn check_datagrams(input: &[u8]) -> bool {
    let (mut assembly, dropped) = (Assembly::new(), &mut Dropped::default());
    let (mut senders, mut is_accepted) = (Vec::new(), false);
    for record in records(input) {
        let packet = match choice(record, 2) {
            (1, &[frame, a, b, c, d, ref bytes @ ..]) if bytes.len() <= MTU.into() => {
                let [frame_bytes, offset] = [[a, b], [c, d]].map(u16::from_be_bytes);
                packet_of(THEM, Piece { frame: frame.into(), frame_bytes, offset, bytes })
            }
            (_, packet) => packet.to_vec(),
        };
        let Ok(Packet::Piece(from, piece)) = US.parse(&packet) else { continue };
        let room = usize::from(piece.frame_bytes - piece.offset);
        assert!((1..=room.min(packet::piece_bytes(MTU))).contains(&piece.bytes.len()));
        let again = packet_of(Station { address: from, ..THEM }, piece);
        assert_eq!(US.parse(&again), Ok(Packet::Piece(from, piece)));
        senders.push(from);
        assembly.add(from, piece, dropped, |frame| {
            assert_eq!(frame.len(), usize::from(piece.frame_bytes));
            assert!(frame[usize::from(piece.offset)..].starts_with(piece.bytes));
            is_accepted = true;
        });
    }

    let other = (0..).map(|port| station(3, port).address).find(|it| !senders.contains(it));
    let (frame, mut delivered) = (&input[..input.len().min(packet::MAX_FRAME_BYTES)], Vec::new());
    for (place, bytes) in frame.chunks(packet::piece_bytes(MTU)).enumerate().rev() {
        let offset = (place * packet::piece_bytes(MTU)) as u16;
        let piece = Piece { frame: 7, frame_bytes: frame.len() as u16, offset, bytes };
        assembly.add(other.unwrap(), piece, dropped, |frame| delivered.extend_from_slice(frame));
    }
    assert_eq!(delivered, frame);
    is_accepted
}
