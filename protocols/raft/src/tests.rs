//! Single rules of the paper. Whole clusters run in the simulator.

use recipe_core::log::Log;
use recipe_core::runtime::{Cast, Event, Instance, tag};
use recipe_core::{Entropy, ProtocolKind, ViewId};

use super::*;

fn seat(number: u8) -> Seat {
    Seat::try_from(number).unwrap()
}

fn append(previous: (Term, Index), terms: &[Term], committed: Index) -> Body {
    let entries = terms.iter().map(|&rank| Entry { rank, batch: Batch::default() }).collect();
    Body::Append { previous, entries, committed, attempt: 0 }
}

/// Seat 2 of three, in a view that seat 1 starts to lead.
struct Member {
    raft: Instance,
    log: Log,
}

impl Member {
    fn new() -> Self {
        let cast = Cast {
            view: ViewId::default(),
            me: seat(2),
            members: Seat::all(3).collect(),
            coordinator: seat(1),
            seats: 3,
            message_bytes: 1 << 20,
            unsettled_bytes: 0,
        };
        let (mut log, entropy) = (Log::default(), Entropy::dangerous_from_seed(0));
        Member {
            raft: ProtocolKind::of::<Raft>().start(cast, None, Duration::ZERO, entropy, &mut log),
            log,
        }
    }

    fn handle(&mut self, event: Event) -> Vec<Message> {
        self.raft.handle(event, &mut self.log);
        self.raft.handle(Event::Flush, &mut self.log);
        assert_eq!(self.raft.breach(), None);
        let sent = std::iter::from_fn(|| self.raft.poll_message(&self.log));
        sent.map(|(_, bytes)| postcard::from_bytes(&bytes[1..]).unwrap()).collect()
    }

    fn hear_unsynced(&mut self, from: u8, term: Term, body: Body) -> Vec<Message> {
        let message = postcard::to_vec(&(tag::MESSAGE, Message(term, body))).unwrap();
        self.handle(Event::Message(seat(from), &message))
    }

    fn sync(&mut self) -> Vec<Message> {
        self.log.mark_all_synced();
        self.handle(Event::Synced)
    }

    fn hear(&mut self, from: u8, term: Term, body: Body) -> Vec<Message> {
        let mut sent = self.hear_unsynced(from, term, body);
        sent.extend(self.sync());
        sent
    }

    fn grants(&mut self, from: u8, term: Term, pre_vote: bool, last: (Term, Index)) -> bool {
        let answer = self.hear(from, term, Body::RequestVote { pre_vote, last });
        matches!(answer[..], [Message(_, Body::Vote { granted: true, .. })])
    }

    fn win_term_2(&mut self) {
        self.handle(Event::Tick(Duration::from_secs(1)));
        self.hear(3, 1, Body::Vote { pre_vote: true, granted: true });
        self.hear(3, 2, Body::Vote { pre_vote: false, granted: true });
    }

    fn terms(&self) -> Vec<Term> {
        (1..).map_while(|index| self.log.entry(index)).map(|entry| entry.rank).collect()
    }
}

#[test]
fn an_acknowledgement_waits_for_the_sync() {
    let mut member = Member::new();
    assert_eq!(member.hear_unsynced(1, 1, append((0, 0), &[1, 1], 0)), []);
    assert_eq!(member.sync(), [Message(1, Body::Appended { matched: 2 })]);
}

#[test]
fn section_5_2_one_vote_per_term() {
    let mut member = Member::new();
    assert!(!member.grants(3, 1, false, (0, 0)), "term 1 belongs to the first coordinator");
    assert!(member.grants(3, 2, false, (0, 0)));
    assert!(!member.grants(1, 2, false, (0, 0)));
    assert!(member.grants(1, 3, false, (0, 0)));
}

#[test]
fn section_5_3_a_follower_cuts_its_log_only_on_a_conflict() {
    for (previous, terms, expected) in [
        ((1, 1), &[1][..], &[1, 1, 2, 2][..]),
        ((1, 2), &[3], &[1, 1, 3]),
        ((2, 4), &[3], &[1, 1, 2, 2, 3]),
        ((3, 4), &[3], &[1, 1, 2, 2]),
        ((2, 5), &[3], &[1, 1, 2, 2]),
    ] {
        let mut member = Member::new();
        member.hear(1, 2, append((0, 0), &[1, 1, 2, 2], 0));
        member.hear(3, 3, append(previous, terms, 0));
        assert_eq!(member.terms(), expected);
    }
}

#[test]
fn section_5_3_a_follower_commits_only_what_it_knows_to_match() {
    let mut member = Member::new();
    member.hear(1, 1, append((0, 0), &[1, 1, 1], 0));
    member.hear(3, 2, append((1, 1), &[], 3));
    assert_eq!(member.log.committed(), 1);
}

#[test]
fn section_5_4_1_a_vote_needs_an_up_to_date_log() {
    for (last, granted) in [((1, 9), false), ((2, 1), false), ((2, 2), true), ((3, 1), true)] {
        let mut member = Member::new();
        member.hear(1, 2, append((0, 0), &[1, 2], 0));
        assert_eq!(member.grants(3, 4, false, last), granted, "{last:?}");
    }
}

#[test]
fn section_5_4_2_an_old_entry_commits_only_under_a_new_one() {
    let mut member = Member::new();
    member.hear(1, 1, append((0, 0), &[1], 0));
    member.win_term_2();
    assert_eq!(member.terms(), [1, 2]);
    member.hear(3, 2, Body::Appended { matched: 1 });
    assert_eq!(member.log.committed(), 0);
    member.hear(3, 2, Body::Appended { matched: 2 });
    assert_eq!(member.log.committed(), 2);
}

#[test]
fn a_pre_vote_is_refused_while_the_leader_is_heard() {
    let mut member = Member::new();
    assert!(!member.grants(3, 1, true, (0, 0)));
    member.handle(Event::Tick(2 * HEARTBEAT));
    assert!(member.grants(3, 1, true, (0, 0)));
    assert_eq!(member.raft.coordinator(), Some(seat(1)));
}

#[test]
fn a_late_refusal_that_points_at_forgotten_entries_does_not_silence_the_leader() {
    let mut member = Member::new();
    member.hear(1, 1, append((0, 0), &[1, 1], 2));
    member.win_term_2();
    member.log.trim(2);
    assert_eq!(member.hear(1, 2, Body::Refused { committed: 0, attempt: 0 }), []);
    let sent = member.handle(Event::Tick(Duration::from_secs(2)));
    assert!(matches!(sent[0], Message(2, Body::Append { previous: (1, 2), attempt: 1, .. })));
}
