//! A short history that leaves something of each kind in a checkpoint and in the journal after it.

use std::sync::LazyLock;

use recipe_core::{Batch, Command, Entry, Internal, Seat, ViewId, Watches};

use super::CLUSTER;
use super::directory::{Directory, Files, SMALL_MESSAGE_BYTES, Summary, vault};
use crate::state::{ClientId, Label, Regime, SessionId, Stamp};
use crate::{FileKind, FileName, wire};

pub(super) const CHECKPOINT: FileName = FileName { number: 2, kind: FileKind::Checkpoint };
pub(super) const SEGMENT: FileName = FileName { number: 3, kind: FileKind::Journal };

const VIEW: ViewId = ViewId { generation: 1, epoch: 1 };
const HOLDER: [u8; 16] = [7; 16];

pub(super) static HISTORY: LazyLock<History> = LazyLock::new(|| History::new(0, None));

pub(super) struct History {
    pub files: Files,
    pub entries: Vec<Entry>,
    /// The state at each index, from 0.
    pub states: Vec<Summary>,
}

fn command(line: &str) -> Vec<u8> {
    Command::encode(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>())
}

fn internal(internal: Internal) -> Vec<u8> {
    let mut bytes = Vec::new();
    internal.append_to(&mut bytes);
    bytes
}

fn labelled(number: u64, answered: u64) -> Vec<u8> {
    let session = SessionId { generation: VIEW.generation, index: 2, place: 1 };
    let label = Label { holder: HOLDER, session, number, answered, reads: false };
    let mut bytes = command("INCR n");
    Internal::label_last(&wire::encode(&label), &mut bytes, 0);
    bytes
}

fn batches(more_keys: usize) -> [Vec<Vec<u8>>; 6] {
    let mut watches = Vec::new();
    Watches::append(4, [&b"a"[..]].into_iter(), &mut watches);
    let commands = &[command("GET a"), command("SET c 3")].concat();
    let fill = (0..more_keys).map(|key| command(&format!("SET {key} v")));
    [
        vec![internal(Internal::Open(&HOLDER)), command("MSET a 1 b 2")],
        [labelled(0, 0), labelled(1, 0), command("DEL b")].into_iter().chain(fill).collect(),
        vec![command("APPEND a 0")],
        vec![labelled(0, 0), labelled(1, 0), labelled(2, 1)],
        vec![internal(Internal::Transaction { watches: Watches(&watches), commands })],
        vec![command(&format!("SET long {}", "x".repeat(600)))],
    ]
}

impl History {
    fn new(more_keys: usize, charter: Option<Vec<u8>>) -> Self {
        let client = ClientId { seat: Seat::try_from(1).unwrap(), admitted: 1 };
        let stamped = batches(more_keys).into_iter().zip(0..).map(|(commands, sequence)| {
            let stamp = Stamp { client, sequence, answered: sequence / 2 };
            let batch: Batch = stamp.on(Command::all_in(&commands.concat()));
            Entry { rank: 1, batch }
        });
        let opening = Regime { seated: 1, charter: charter.map(Into::into) }.to_entry();
        let entries: Vec<_> = [opening].into_iter().chain(stamped).collect();

        let mut directory = Directory::recover(Files::new(), SMALL_MESSAGE_BYTES).unwrap();
        let mut states = vec![directory.summary()];
        for entry in &entries {
            let index = directory.state.log.append(VIEW, entry.clone());
            directory.state.log.record(VIEW, index + 10, b"a record"[..].into());
            if index == 4 {
                directory.checkpoint()
            } else {
                directory.sync()
            }
            directory.state.log.commit(index).unwrap();
            directory.apply();
            states.push(directory.summary());
        }
        assert!(directory.files.keys().eq(&[CHECKPOINT, SEGMENT]));
        History { files: directory.files, entries, states }
    }

    pub fn records(&self, file: FileName) -> Vec<Vec<u8>> {
        super::open(file, &vault(), [&self.files[&file][..]]).0
    }
}

/// The parts of whole checkpoints: a small one, one with a charter, and one with several pages.
pub(crate) fn checkpoints() -> [Vec<Vec<u8>>; 3] {
    [(0, None), (0, Some(wire::encode(&CLUSTER.charter))), (230, None)]
        .map(|(more_keys, charter)| History::new(more_keys, charter).records(CHECKPOINT))
}
