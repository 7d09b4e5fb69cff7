//! The check of what a connection's commands mean, from its bytes to the store and back.

use std::sync::Arc;

use recipe_attestation::Software;
use recipe_core::fuzzing::{Target, choice, choose, listing, store};
use recipe_core::{Access, Command, Entry, Seat, ViewId};

use crate::front::bulletin::Bulletin;
use crate::front::dialogue::{Dialogue, Taken};
use crate::front::draft::Draft;
use crate::front::evidence::Evidence;
use crate::front::replies::take_reply;
use crate::front::resp::{self, Parser};
use crate::state::{ClientId, Stamp, State};
use crate::{KeyValue, Limits, Rights};

/// Each command gets one reply, which is the same whether it is pipelined or not, and no client
/// writes beyond its rights.
pub const DIALOGUE: Target = Target { name: "dialogue", seeds, check };

/// Some replies are far longer than their commands.
const MOST_COMMANDS: usize = 32;

fn rights() -> [Rights; 3] {
    let prefixes = vec![b"a".to_vec()];
    let all = Rights::default;
    [all(), Rights { prefixes, ..all() }, Rights { read_only: true, ..all() }]
}

fn seeds() -> Vec<Vec<u8>> {
    [
        (
            0,
            "HELLO 3 SETNAME n\nGET b\nCLIENT SETINFO LIB-NAME x\nCLIENT GETNAME\nSELECT 0\nQUIT\n",
        ),
        (0, "SET b 1\nWATCH b\nINCR b\nMULTI\nGET b\nEXEC\nMULTI\nDEL b\nDISCARD\nUNWATCH\n"),
        (0, "RECIPE.HELLO\nRECIPE.EVIDENCE\nRECIPE.POSITION\nRECIPE.WATCH 0 b\nMULTI\nEXEC\n"),
        (0, "RECIPE.OPEN\nRECIPE.NUMBER 0.1.1 0 0 ALL\nINCR b\nGET b\nMULTI\nINCR b\nEXEC\n"),
        (1, "WATCH a\nMULTI\nMSET a 1 ab 2\nECHO hi\nPING\nMGET a ab\nEXEC\n"),
        (2, "INFO server\nCOMMAND INFO get\nCOMMAND COUNT\nCOMMAND DOCS\nMULTI\nGET b\nEXEC\n"),
    ]
    .map(|(rights, lines)| choose(rights, lines.as_bytes()))
    .into()
}

/// Runs a unit as the replica that took it does, and returns its replies.
fn run(commands: &[u8], accesses: &[Access], state: &mut State) -> Vec<u8> {
    let (unit, mut out) = (Command::all_in(commands).zip(accesses), Vec::new());
    if !accesses.contains(&Access::Write) {
        unit.for_each(|(command, _)| state.reader().answer(command, &mut out).unwrap());
        return out;
    }
    let client = ClientId { seat: Seat::try_from(1).unwrap(), admitted: 1 };
    let stamp = Stamp { client, sequence: state.applied.index, answered: state.applied.index };
    let writes = unit.clone().filter(|(_, access)| **access == Access::Write).map(|it| it.0);
    let index = state.log.append(ViewId::default(), Entry { rank: 1, batch: stamp.on(writes) });
    state.log.commit(index).unwrap();
    let applied = state.apply(|_, run| {
        unit.clone().try_for_each(|(command, access)| match access {
            Access::Write => run.next_write().map(|reply| out.extend(reply.unwrap())),
            _ => run.reader().answer(command, &mut out),
        })
    });
    applied.map(|()| out).unwrap()
}

/// The replies and the keys that come of sending so many commands at a time.
fn converse(mut sent: &[&[u8]], at_a_time: usize, rights: &Rights) -> (Vec<u8>, Vec<Vec<u8>>) {
    let (limits, evidence) = (Limits::default(), Evidence::new(Arc::new(Software)));
    let bulletin =
        Bulletin { is_ordered: true, is_active: true, coordinator: None, generation: 0, evidence };
    let mut state = State::new(store(), Arc::new(KeyValue), limits.kept_reply_bytes);
    let (mut dialogue, mut replies) = (Dialogue::new(1), Vec::new());
    dialogue.confine(Arc::new(rights.clone()));
    while !sent.is_empty() && !dialogue.has_quit {
        let mut draft = Draft::new(&state, false, &limits, &bulletin);
        let is_taken = |command: &&&[u8]| matches!(dialogue.take(command, &mut draft), Taken::Yes);
        let taken = sent.iter().take(at_a_time).take_while(is_taken).count();
        assert!(taken > 0, "the connection is stuck");
        sent = &sent[taken..];

        let Draft { commands, accesses, .. } = draft;
        let answered = run(&commands, &accesses, &mut state);
        let answered = dialogue.complete(&answered, false);
        assert_eq!(each(&answered).count(), taken);
        replies.extend_from_slice(&answered);
    }
    (replies, listing(&state.store).into_iter().map(|(key, ..)| key).collect())
}

fn each(mut replies: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || (!replies.is_empty()).then(|| take_reply(&mut replies)))
}

fn check(input: &[u8]) -> bool {
    let (case, mut input) = choice(input, rights().len());
    let (rights, mut sent, mut tells_positions) = (&rights()[case], Vec::new(), false);
    while let Ok(Some(length)) = Parser::default().scan(input, input.len().max(1)) {
        if let Some(command) = resp::translate(&input[..length], &mut Vec::new())
            && sent.len() < MOST_COMMANDS
            && command.arguments().count() <= MOST_COMMANDS
        {
            tells_positions |= command.name().starts_with(b"RECIPE.");
            sent.push(&input[..length]);
        }
        input = &input[length..];
    }
    let pipelined = converse(&sent, MOST_COMMANDS, rights);
    // Positions depend on how writes are batched.
    assert!(converse(&sent, 1, rights) == pipelined || tells_positions);
    let (replies, keys) = pipelined;
    assert!(keys.is_empty() || !rights.read_only);
    assert!(keys.iter().all(|key| rights.prefixes.iter().all(|prefix| key.starts_with(prefix))));
    !sent.is_empty() && each(&replies).all(|reply| !reply.starts_with(b"-"))
}
